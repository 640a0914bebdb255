//! GPU drivers, against substitutes for apt and NVIDIA's tools.

use remuda_core::driver::{BlueprintRequest, Probe};
use remuda_core::spec::{Pool, decode};
use serde_json::{Value, json};

use crate::Launch;
use crate::sandbox::Sandbox;

const TWO: &str = "echo 'GPU 0: H100'; echo '  MIG 1g'; echo 'GPU 1: H100'";
const H100: &str = "0x2330";

fn with_two(keys: Value, promised: u32, vendor: &str, device: &str) -> Sandbox {
    let node = Sandbox::new(&Launch::of(keys).on(|machine| machine.gpus = Some(promised)));
    (0..2).for_each(|slot| node.add_card(slot, vendor, "0x030200", device));
    // What `cuInit` gives.
    node.write("/bin/python3", "#!/bin/sh\necho 0\n");
    node
}

fn but_queries(node: &Sandbox) -> Vec<String> {
    node.calls()
        .into_iter()
        .filter(|call| !call.contains("--query") && call != "nvidia-smi")
        .collect()
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn an_install_is_pinned_and_goes_on_after_its_reboot() {
    let versions = json!({ "gpu_versions": { "driver": 590, "toolkit": "1.17.8-1" } });
    let node = with_two(versions, 2, "0x10de", H100);
    node.add_card(2, "0x10de", "0x068000", "0x22a3");
    node.substitute("modprobe", "exit 1");
    assert_eq!(node.boot(), Probe::NotYet("the node is rebooting after `gpu-driver`".into()));
    let curl = "curl -fsSL --connect-timeout 20 -o";
    let repos = "https://developer.download.nvidia.com/compute/cuda/repos";
    let expected = [
        &*format!(
            "{curl} /run/remuda/cuda-keyring.deb {repos}/ubuntu2404/x86_64/cuda-keyring_1.1-1_all.deb"
        ),
        "apt-get install /run/remuda/cuda-keyring.deb linux-headers-6.8.0",
        "apt-get install nvidia-driver-pinning-590",
        "apt-get install nvidia-open nvidia-fabricmanager",
        &format!(
            "{curl} /etc/apt/keyrings/nvidia-container.asc https://nvidia.github.io/libnvidia-container/gpgkey"
        ),
        "apt-get install --allow-downgrades nvidia-container-toolkit=1.17.8-1 \
         nvidia-container-toolkit-base=1.17.8-1 libnvidia-container-tools=1.17.8-1 \
         libnvidia-container1=1.17.8-1",
        "systemctl enable nvidia-fabricmanager",
        "modprobe nvidia",
        "systemctl reboot",
    ];
    assert_eq!(node.calls(), expected);
    node.substitute("nvidia-smi", TWO);
    assert_eq!(node.boot(), Probe::Passed);
    assert_eq!(but_queries(&node), ["nvidia-smi -L"]);
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn an_old_card_gets_the_last_driver_for_it_and_no_needless_reboot() {
    let node = with_two(json!({}), 2, "0x10de", "0x1db1");
    node.substitute("nvidia-smi.new", TWO);
    node.substitute("modprobe", r#"mv "$NODE/bin/nvidia-smi.new" "$NODE/bin/nvidia-smi""#);
    assert_eq!(node.boot(), Probe::Passed);
    let installs = ["apt-get install nvidia-driver-pinning-580", "apt-get install cuda-drivers"];
    assert_eq!(node.calls()[2..4], installs);
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn an_image_with_the_driver_gets_only_the_runtime() {
    let node = with_two(json!({}), 2, "0x10de", H100);
    node.substitute("nvidia-smi", TWO);
    ["docker", "nvidia-ctk"].into_iter().for_each(|name| node.substitute(name, ""));
    assert_eq!(node.boot(), Probe::Passed);
    let configure = "nvidia-ctk runtime configure --runtime=docker --set-as-default";
    assert_eq!(but_queries(&node), ["nvidia-smi -L", configure, "systemctl restart docker"]);
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn too_few_gpus_fail_the_node() {
    for (mode, vendor) in [("auto", "0x10de"), ("none", "0x10de"), ("auto", "0x1002")] {
        let node = with_two(json!({ "gpu_driver": mode }), 8, vendor, H100);
        node.substitute("nvidia-smi", TWO);
        node.substitute("rocminfo", "printf '  Device Type:    %s\\n' CPU GPU GPU");
        assert!(node.failure().ends_with("the node shows 2 of its 8 GPUs"), "{mode} {vendor}");
    }
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn an_image_that_cannot_be_helped_is_named() {
    let node = with_two(json!({}), 2, "0x10de", H100);
    node.write("/etc/os-release", "ID=rocky\nVERSION_ID=9.4\n");
    assert!(node.failure().contains("only on Ubuntu and Debian, and this is rocky94"));
    assert!(with_two(json!({}), 2, "0x1002", "0x74a1").failure().contains("lacks ROCm"));
    // A server's own display adapter.
    assert_eq!(with_two(json!({}), 0, "0x1002", "0x515e").boot(), Probe::Passed);
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn the_switches_of_a_b200_get_their_subnet_manager() {
    for (vpd, packages) in [
        ("SMDL=SW_MNG", "nvidia-open nvidia-fabricmanager-570 nvlsm infiniband-diags"),
        ("a network card", "nvidia-open"),
    ] {
        let node =
            with_two(json!({ "gpu_versions": { "driver": "570.211.01" } }), 2, "0x10de", "0x2901");
        node.add_card(2, "0x15b3", "0x020700", "0x1021");
        node.write("/sys/bus/pci/devices/0:2/vpd", vpd);
        node.write("/etc/modules-load.d/.keep", "");
        node.substitute("modprobe", r#"[ "$1" = -a ]"#);
        assert!(matches!(node.boot(), Probe::NotYet(_)));
        let calls = node.calls();
        assert_eq!(calls[3], format!("apt-get install {packages}"));
        let has_switches = packages.contains("nvlsm");
        for call in
            ["apt-get install linux-modules-extra-6.8.0", "systemctl enable nvidia-fabricmanager"]
        {
            assert_eq!(calls.contains(&call.to_owned()), has_switches, "{call}");
        }
        assert_eq!(node.path("/etc/modules-load.d/remuda-nvlink.conf").exists(), has_switches);
    }
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn a_driver_that_does_not_exist_is_not_tried() {
    const V100: &str = "0x1db1";
    for (device, driver, system, expected) in [
        ("0x102d", None, "ubuntu", "such as the K80, is 470"),
        (V100, Some("590"), "ubuntu", "the last driver for this GPU is 580"),
        (V100, None, "debian", "no driver 580 for Debian 13"),
        (H100, Some("580.105.08"), "debian", "no driver 580 for Debian 13"),
    ] {
        let keys = driver.map_or(json!({}), |it| json!({ "gpu_versions": { "driver": it } }));
        let node = with_two(keys, 2, "0x10de", device);
        node.write("/etc/os-release", &format!("ID={system}\nVERSION_ID=13\n"));
        assert!(node.failure().contains(expected), "{expected}");
        assert_eq!(node.calls(), [""; 0]);
    }
}

#[test]
fn debian_13_is_refused_before_buying_where_it_has_no_driver() {
    let pinned = |driver: &str| json!({ "gpu_versions": { "driver": driver } });
    for (mut keys, image, gpus, expected) in [
        (pinned("580.105.08"), "debian-13", None, Some("asks for 580.105.08")),
        (json!({ "gpu": "V100:8" }), "debian-13", Some(0), Some("too new for the V100")),
        (pinned("590"), "debian-13", Some(1), None),
        (pinned("580"), "debian-12", Some(1), None),
        (pinned("580"), "debian-13", Some(0), None),
        (json!({ "gpu": "V100", "gpu_driver": "none" }), "debian-13", None, None),
    ] {
        let launch = Launch::of(keys.clone()).on(|machine| machine.gpus = gpus);
        keys["from"] = json!([{ "cloud": "nimbus", "image": image }]);
        let pool: Pool = decode(keys.as_object().unwrap()).unwrap();
        let request = BlueprintRequest::new("demo", "web", &pool, 0, &launch.request.boot);
        let checked = remuda_bootstrap::check(&request, &launch.machine, &launch.environment);
        let why = checked.err().map(|problem| problem.to_string());
        assert_eq!(why.is_some(), expected.is_some(), "{keys}: {why:?}");
        assert!(why.zip(expected).is_none_or(|(why, expected)| why.contains(expected)), "{keys}");
    }
}
