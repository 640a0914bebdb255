//! QEMU's command line.
//!
//! In most options a comma starts another key. So a path goes only where QEMU takes a whole
//! argument or JSON, and the guest's own files are named relative to its directory.

use std::env::consts::{ARCH, OS};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::net::Ipv4Addr;

use serde_json::{Value, json};

use super::blueprint::{Guest, serial};
use super::ports::Forward;
use super::{SEED, console};

/// In the guest's directory: the overlay that it boots from, and the links to its volumes.
pub const ROOT: &str = "root.qcow2";
pub const LINKS: &str = "volumes";

/// The slots that take a volume while QEMU runs are PCIe ports, eight to a place on the bus.
const FIRST_PORT_PLACE: usize = 0x1c;
pub const MOST_SLOTS: usize = 24;

struct Board {
    options: &'static [&'static str],
    console: &'static str,
    /// How many places at the start of the bus are taken before our devices.
    built_in: usize,
}

fn board() -> Board {
    match ARCH {
        // The GRUB of some cloud images resets a PC that has no video card.
        "x86_64" => {
            Board { options: &["-machine", "q35", "-vga", "std"], console: "ttyS0", built_in: 2 }
        }
        _ => Board { options: &["-machine", "virt"], console: "ttyAMA0", built_in: 1 },
    }
}

/// What a guest is plugged into.
pub struct Wiring {
    pub isolated: bool,
    pub emulate: bool,
    pub address: Ipv4Addr,
    pub forwards: Vec<Forward>,
    /// The volumes' names, in their order on the bus.
    pub volumes: Vec<String>,
    pub free_slots: usize,
    pub is_paused: bool,
}

#[derive(Default)]
struct Options(Vec<OsString>);

impl Options {
    fn add(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.0.extend([name.into(), value.as_ref().to_owned()]);
    }

    fn disk(&mut self, id: &str, mut drive: Value, properties: &str) {
        drive["node-name"] = id.into();
        self.add("-blockdev", drive.to_string());
        self.add("-device", format!("virtio-blk-pci,drive={id}{properties}"));
    }
}

pub fn options(guest: &Guest, wiring: &Wiring) -> Vec<OsString> {
    let board = board();
    let bare = ["-nodefaults", "-no-user-config", "-display", "none", "-monitor", "stdio"];
    let mut options = Options(bare.iter().chain(board.options).map(OsString::from).collect());

    // QEMU takes the first that works.
    if let Some(accelerator) = accelerator().filter(|_| !wiring.emulate) {
        options.add("-accel", accelerator);
    }
    options.add("-accel", "tcg");
    options.add("-cpu", "max");
    options.add("-smp", guest.cpus.to_string());
    options.add("-m", format!("{}G", guest.memory_gib));
    options.add("-chardev", format!("file,id=console,append=on,path={}", console::FILE));
    options.add("-serial", "chardev:console");
    options.0.extend(wiring.is_paused.then(|| "-S".into()));

    // A guest names its network card after its place, so that must stay when volumes are added. It
    // follows the source of random numbers, the root disk, the first volumes and the seed.
    let place = board.built_in + 3 + guest.disks.len();
    options.add("-netdev", network(wiring));
    options.add("-device", format!("virtio-net-pci,netdev=net,romfile=,addr={place:#x}"));
    options.add("-device", "virtio-rng-pci");

    let image = &guest.image;
    for (name, path) in
        [("-bios", &image.firmware), ("-kernel", &image.kernel), ("-initrd", &image.initrd)]
    {
        path.iter().for_each(|path| options.add(name, path));
    }
    if image.kernel.is_some() {
        let default = || format!("root=/dev/vda rw console={}", board.console);
        options.add("-append", guest.append.clone().unwrap_or_else(default));
    }

    // A kernel takes boot index 0.
    options.disk("root", file("qcow2", ROOT), ",bootindex=1");
    for name in &wiring.volumes {
        options.add("-drive", drive(name));
        options.add("-device", device(name));
    }
    let seed = json!({ "driver": "vvfat", "dir": SEED, "label": "CIDATA", "read-only": true });
    options.disk("seed", seed, "");

    for slot in 0..wiring.free_slots {
        let (place, function) = (FIRST_PORT_PLACE + slot / 8, slot % 8);
        let at = format!("chassis={},addr={place:#x}.{function},multifunction=on", slot + 1);
        options.add("-device", format!("pcie-root-port,id=slot{slot},io-reserve=0,{at}"));
    }
    options.0
}

pub fn drive_id(volume: &str) -> String {
    format!("drive-{}", serial(volume))
}

pub fn device_id(volume: &str) -> String {
    format!("volume-{}", serial(volume))
}

/// A volume's `-drive`. The monitor could neither add nor resize a `-blockdev`.
fn drive(volume: &str) -> String {
    let (id, serial) = (drive_id(volume), serial(volume));
    format!("if=none,id={id},format=raw,discard=unmap,file={LINKS}/{serial}")
}

fn device(volume: &str) -> String {
    let (id, drive) = (device_id(volume), drive_id(volume));
    format!("virtio-blk-pci,id={id},drive={drive},serial={}", serial(volume))
}

/// The monitor's commands that plug a volume into a free slot.
pub fn plug(volume: &str, slot: usize) -> String {
    format!("drive_add 0 {}\ndevice_add {},bus=slot{slot}\n", drive(volume), device(volume))
}

fn accelerator() -> Option<&'static str> {
    match (OS, ARCH) {
        ("macos", _) => Some("hvf"),
        ("linux", "x86_64") => {
            let processors = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
            has_virtualization(&processors).then_some("kvm")
        }
        ("linux", _) => Some("kvm"),
        _ => None,
    }
}

/// Whether the processor has virtualisation. Some rented machines have a `/dev/kvm` without it, on
/// which an ordinary kernel barely moves.
fn has_virtualization(cpuinfo: &str) -> bool {
    let flags = cpuinfo.lines().find(|line| line.starts_with("flags")).unwrap_or_default();
    flags.split_whitespace().any(|flag| matches!(flag, "vmx" | "svm"))
}

/// The format is always named, so that nothing a guest writes can change how its disk is read.
fn file(format: &str, path: &str) -> Value {
    json!({ "driver": format, "discard": "unmap", "file": { "driver": "file", "filename": path } })
}

fn network(wiring: &Wiring) -> String {
    let restrict = if wiring.isolated { "on" } else { "off" };
    let forwards = wiring.forwards.iter().map(|it| format!(",hostfwd={}", it.rule(wiring.address)));
    format!("user,id=net,restrict={restrict}{}", forwards.collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::has_virtualization;

    #[test]
    fn kvm_is_tried_only_where_the_processor_backs_it() {
        assert!(has_virtualization("model\t: 85\nflags\t\t: fpu vmx sse\nvmx flags\t: ept\n"));
        assert!(has_virtualization("flags\t\t: fpu svm\n"));
        assert!(!has_virtualization("model name\t: svm\nflags\t\t: fpu svm_lock hypervisor\n"));
    }
}
