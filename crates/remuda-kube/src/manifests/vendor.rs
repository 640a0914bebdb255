//! What each vendor's GPUs need from the host.

use super::mount::Mount;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Vendor {
    pub name: &'static str,
    pci_id: &'static str,
    /// Whether pods need a RuntimeClass, which has the vendor's name.
    has_runtime_class: bool,
    /// The host directories to mount, each with a name for its volume.
    directories: &'static [(&'static str, &'static str)],
    program: Option<&'static str>,
    pub(super) env: &'static [(&'static str, &'static str)],
}

impl Vendor {
    pub const ALL: [Self; 9] = [
        Self {
            has_runtime_class: true,
            env: &[("NVIDIA_MIG_CONFIG_DEVICES", "all"), ("NVIDIA_MIG_MONITOR_DEVICES", "all")],
            ..Self::new("nvidia", "10de", &[])
        },
        Self::new("amd", "1002", &[("driver", "/opt/rocm")]),
        Self::new(
            "ascend",
            "19e5",
            &[
                ("driver", "/usr/local/Ascend/driver"),
                ("toolkit", "/usr/local/Ascend/ascend-toolkit"),
            ],
        ),
        Self {
            program: Some("/usr/bin/cnmon"),
            ..Self::new("cambricon", "cabc", &[("toolkit", "/usr/local/neuware")])
        },
        Self {
            env: &[("ROCM_PATH", "/opt/dtk"), ("ROCM_SMI_LIB_PATH", "/opt/hyhal/lib")],
            ..Self::new("hygon", "1d94", &[("driver", "/opt/hyhal"), ("toolkit", "/opt/dtk")])
        },
        Self::new("iluvatar", "1e3e", &[("toolkit", "/usr/local/corex")]),
        Self::new("metax", "9999", &[("driver", "/opt/mxdriver"), ("toolkit", "/opt/maca")]),
        Self { has_runtime_class: true, ..Self::new("mthreads", "1ed5", &[]) },
        Self::new("thead", "1ded", &[("toolkit", "/usr/local/PPU_SDK")]),
    ];

    const fn new(
        name: &'static str,
        pci_id: &'static str,
        directories: &'static [(&'static str, &'static str)],
    ) -> Self {
        Self { name, pci_id, has_runtime_class: false, directories, program: None, env: &[] }
    }

    pub(super) fn runtime_class(self) -> Option<String> {
        self.has_runtime_class.then(|| self.name.into())
    }

    /// The label that Node Feature Discovery gives a node with such a device.
    pub(super) fn node_label(self) -> String {
        format!("feature.node.kubernetes.io/pci-{}.present", self.pci_id)
    }

    /// The vendor's mounts, each with the name of its volume.
    pub(super) fn mounts(self) -> impl Iterator<Item = (String, Mount)> {
        let directories = self.directories.iter();
        let directories =
            directories.map(|&(part, path)| (part, Mount::directory(path).read_only()));
        let program = self.program.map(|path| ("bin", Mount::file(path)));
        (program.into_iter().chain(directories))
            .map(move |(part, mount)| (format!("gpustack-{}-{part}", self.name), mount))
    }
}
