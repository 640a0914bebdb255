//! The step `fabric`, against a tree like the kernel's.

use std::os::unix::fs::symlink;

use remuda_core::driver::Probe;
use remuda_core::market::{Fabric, FabricKind};
use serde_json::{Value, json};

use crate::Launch;
use crate::sandbox::Sandbox;

const SHOW: &str = "# shellcheck disable=SC2086\necho $NCCL_SOCKET_IFNAME $GLOO_SOCKET_IFNAME $FI_EFA_USE_HUGE_PAGE $NCCL_IB_HCA >seen";

pub fn with_fabric(kind: FabricKind, mut keys: Value) -> Launch {
    (keys["setup"], keys["gpu_driver"]) = (SHOW.into(), "none".into());
    Launch::of(keys).on(|machine| machine.fabric = Some(Fabric { kind, cards: 2, gbps: None }))
}

/// A node with these modules, and these devices: a name, a driver, a link layer and a state.
fn node(launch: &Launch, modules: &[&str], devices: &[[&str; 4]]) -> Sandbox {
    let node = Sandbox::new(launch);
    ["modprobe", "ldconfig"].iter().for_each(|name| node.substitute(name, ""));
    let addresses = "printf '%s inet %s/20\\n' '2: ens33' 10.0.0.8 '3: ens32' 10.0.0.7";
    node.substitute("ip", &format!("[ $3 = route ] && echo default dev ens32 || {addresses}"));
    modules.iter().for_each(|name| node.write(&format!("/sys/module/{name}/refcnt"), ""));
    for [name, driver, layer, state] in devices {
        let folder = format!("/sys/class/infiniband/{name}");
        node.write(&format!("{folder}/ports/1/link_layer"), layer);
        node.write(&format!("{folder}/ports/1/state"), state);
        node.write(&format!("{folder}/device/vendor"), "");
        symlink(format!("../drivers/{driver}"), node.path(&format!("{folder}/device/driver")))
            .unwrap();
    }
    node
}

const EFA: [&str; 2] = ["efa", "ib_uverbs"];
const FIRST: [&str; 4] = ["rdmap1", "efa", "Unspecified", "4: ACTIVE"];
const SECOND: [&str; 4] = ["rdmap2", "efa", "Unspecified", "4: ACTIVE"];

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn nccl_gets_the_main_interface_unless_the_pool_names_one_and_an_update_keeps_that() {
    let node = node(&with_fabric(FabricKind::Efa, json!({})), &EFA, &[FIRST, SECOND]);
    assert_eq!((node.boot(), node.warnings()), (Probe::Passed, vec![]));
    assert_eq!(node.read("/root/seen"), "=ens32 ens32 0\n");

    let own = json!({ "env": { "NCCL_SOCKET_IFNAME": "mine" } });
    assert_eq!(node.update(&with_fabric(FabricKind::Efa, own)), Probe::Passed);
    assert_eq!(node.read("/root/seen"), "mine ens32 0\n");
    assert!(node.read("/etc/security/limits.d/remuda.conf").contains("* - memlock unlimited"));
    node.write("/sys/class/infiniband/rdmap2/ports/1/state", "1: DOWN");
    assert!(node.failure().contains("only 1 of 2 EFA devices are up (rdmap1)"));
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn only_the_fabrics_own_devices_count_and_a_late_one_is_waited_for() {
    let switch = ["mlx5_0", "mlx5_core", "InfiniBand", "4: ACTIVE"];
    let efa = node(&with_fabric(FabricKind::Efa, json!({})), &EFA, &[FIRST, switch]);
    assert!(efa.failure().contains("only 1 of 2"));

    let ethernet = ["mlx5_1", "mlx5_core", "Ethernet", "4: ACTIVE"];
    let late = ["mlx5_2", "mlx5_core", "InfiniBand", "2: INIT"];
    let launch = with_fabric(FabricKind::InfiniBand, json!({}));
    let node = node(&launch, &["mlx5_ib", "ib_uverbs"], &[switch, ethernet, late]);
    node.substitute(
        "sleep",
        r#"echo 4: ACTIVE >"$NODE/sys/class/infiniband/mlx5_2/ports/1/state""#,
    );
    let topology = node.path("/opt/topo.xml");
    node.write("/opt/topo.xml", "<system/>");
    node.write("/etc/nccl.conf", &format!("NCCL_TOPO_FILE={}\n", topology.display()));
    assert_eq!(node.boot(), Probe::Passed);
    assert_eq!(node.read("/root/seen"), "=ens32 ens32 =mlx5_0,mlx5_2\n");
    let [old, new] =
        ["mlx5_2", "mlx5_ib1"].map(|it| node.path(&format!("/sys/class/infiniband/{it}")));
    std::fs::rename(old, new).unwrap();
    let show = r#". "$REMUDA_ROOT/etc/remuda/env"; echo "$NCCL_IB_HCA""#;
    assert_eq!(node.ask(&["sh", "-c", show].map(String::from), "").stdout, b"=mlx5_0,mlx5_ib1\n");

    let show =
        r#"REMUDA_CONTAINER=remuda; . "$REMUDA_ROOT/etc/remuda/env"; echo "$NCCL_TOPO_FILE""#;
    let said = node.ask(&["sh", "-c", show].map(String::from), "").stdout;
    assert!(said.ends_with(b"/etc/remuda/NCCL_TOPO_FILE\n"), "a container sees only that folder");
    assert_eq!(node.read("/etc/remuda/NCCL_TOPO_FILE"), "<system/>");
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn an_image_without_the_driver_fails_only_where_the_fabric_is_required() {
    let required = with_fabric(FabricKind::Efa, json!({ "interconnect": "required" }));
    assert!(node(&required, &["efa"], &[]).failure().contains("no driver for EFA"));
    let auto = node(&with_fabric(FabricKind::Efa, json!({})), &[], &[]);
    assert_eq!(auto.boot(), Probe::Passed);
    assert!(auto.warnings()[0].contains("no driver for EFA (efa and ib_uverbs), so NCCL uses TCP"));
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn nccl_may_not_fall_back_to_tcp_where_the_fabric_is_required() {
    let network = |node: Sandbox| {
        assert_eq!(node.boot(), Probe::Passed);
        let show = r#". "$REMUDA_ROOT/etc/remuda/env"; printf %s "$NCCL_NET/$FI_PROVIDER""#;
        String::from_utf8(node.ask(&["sh", "-c", show].map(String::from), "").stdout).unwrap()
    };
    let efa = |keys| network(node(&with_fabric(FabricKind::Efa, keys), &EFA, &[FIRST, SECOND]));
    let required = json!({ "interconnect": "required" });
    assert_eq!(efa(required.clone()), "AWS Libfabric/efa");
    assert_eq!(efa(json!({ "interconnect": "required", "env": { "NCCL_NET": "OFI" } })), "OFI/efa");
    assert_eq!(efa(json!({})), "/");

    let cards = ["mlx5_0", "mlx5_1"].map(|name| [name, "mlx5_core", "InfiniBand", "4: ACTIVE"]);
    let launch = with_fabric(FabricKind::InfiniBand, required);
    assert_eq!(network(node(&launch, &["mlx5_ib", "ib_uverbs"], &cards)), "IB/");
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn nccls_plugin_is_made_known_and_its_lack_is_a_warning() {
    let node = node(&with_fabric(FabricKind::Efa, json!({})), &EFA, &[FIRST, SECOND]);
    assert_eq!(node.boot(), Probe::Passed);
    // As a machine with GPUs, whose own checks have passed.
    node.write(
        "/var/lib/remuda/machine",
        &(node.read("/var/lib/remuda/machine") + "REMUDA_GPUS=8\n"),
    );
    assert_eq!(node.boot(), Probe::Passed);
    assert!(node.warnings()[0].contains("installs aws-ofi-nccl"));

    node.write("/opt/amazon/ofi-nccl/lib/libnccl-net.so", "");
    node.write("/etc/ld.so.conf.d/libc.conf", "");
    node.substitute(
        "ldconfig",
        r#"echo "$(cat "$NODE/etc/ld.so.conf.d/remuda.conf")"/libnccl-net.so"#,
    );
    assert_eq!((node.boot(), node.warnings()), (Probe::Passed, vec![]));
    assert!(node.read("/etc/ld.so.conf.d/remuda.conf").ends_with("/opt/amazon/ofi-nccl/lib\n"));
}

#[test]
#[ignore = "needs bash and GNU coreutils"]
fn the_cards_of_roce_are_those_on_ethernet() {
    let card = |name| [name, "mlx5_core", "Ethernet", "4: ACTIVE"];
    let switch = ["mlx5_0", "mlx5_core", "InfiniBand", "4: ACTIVE"];
    let (launch, modules) = (with_fabric(FabricKind::Roce, json!({})), ["mlx5_ib", "ib_uverbs"]);
    let short = node(&launch, &modules, &[switch, card("mlx5_1")]);
    assert!(short.failure().contains("only 1 of 2 RoCE devices are up (mlx5_1)"));
    let whole = node(&launch, &modules, &[switch, card("mlx5_1"), card("mlx5_2")]);
    assert_eq!(whole.boot(), Probe::Passed);
    assert_eq!(whole.read("/root/seen"), "=ens32 ens32 =mlx5_1,mlx5_2\n");
}
