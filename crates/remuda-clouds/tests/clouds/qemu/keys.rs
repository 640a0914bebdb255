use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use remuda_core::driver::{ErrorKind, Inputs, Resource, Status};
use serde_json::json;

use super::open;
use crate::by_hand::{build, merged, request};

#[test]
fn a_key_that_cannot_be_honoured_is_refused_by_name() {
    let driver = open(json!({}), "").unwrap();
    let refusal = |pool, keys| {
        let placement = merged(json!({ "cloud": "vm", "image": "/disk.qcow2" }), keys);
        build(&*driver, pool, placement).unwrap_err().to_string()
    };
    for (key, value) in [
        ("image", json!("ubuntu-24.04")),
        ("type", json!("m7i.large")),
        ("spot", json!(true)),
        ("extra", json!({ "-netdev": "tap" })),
        ("cpus", json!(0)),
        ("memory", json!("lots")),
        ("kernel", json!("vmlinuz")),
        ("initrd", json!("/initrd.img")),
        ("append", json!("quiet")),
    ] {
        let problem = refusal(json!({}), json!({ key: value }));
        assert!(problem.starts_with(&format!("pools.gpu.from[0].{key}: ")), "{problem}");
    }
    let volumes: Vec<_> = (0..21).map(|n| json!({ "name": format!("v{n}"), "size": 1 })).collect();
    for (key, value) in [
        ("public_ip", json!("static")),
        ("allow_from", json!(["127.0.0.0/8"])),
        ("ports", json!(["8000-9000"])),
        ("volumes", json!(volumes)),
        ("ssh", json!({ "jump": "gate" })),
        ("ssh", json!({ "address": "private" })),
    ] {
        let problem = refusal(json!({ key: value }), json!({}));
        assert!(problem.starts_with(&format!("pools.gpu.{key}")), "{problem}");
    }
    for key in ["dir", "binary", "endpoint"] {
        let problem = open(json!({ key: "here" }), "").err().unwrap().to_string();
        assert!(problem.starts_with(&format!("{key}: ")), "{problem}");
    }
}

#[tokio::test]
async fn a_missing_program_or_image_is_named_before_anything_is_made() {
    let scratch = tempfile::tempdir().unwrap();
    let (dir, image) = (scratch.path().join("cloud"), scratch.path().join("disk.raw"));
    let driver = open(json!({ "dir": dir }), scratch.path().to_str().unwrap()).unwrap();
    let pool = json!({ "volumes": [{ "name": "data", "size": 1 }] });
    let kernel = scratch.path().join("vmlinuz");
    let placement = json!({ "cloud": "vm", "image": image, "kernel": kernel });
    let blueprint = build(&*driver, pool, placement).unwrap();

    let made = Inputs::from([("volume-data".into(), Resource::new("disk", None, Status::Active))]);
    let system = format!("qemu-system-{}", std::env::consts::ARCH);
    for (missing, kind) in [
        (&*system, ErrorKind::Denied),
        ("qemu-img", ErrorKind::Denied),
        ("vmlinuz", ErrorKind::Invalid),
        ("disk.raw", ErrorKind::Invalid),
    ] {
        for part in ["volume-data", "machine"] {
            let error = driver.create(&request(&blueprint, part, &made)).await.unwrap_err();
            assert!(error.kind == kind && error.message.contains(missing), "{error:?}");
        }
        assert!(driver.review(&blueprint).await[0].contains(missing));
        assert!(driver.account().await.is_ok() && !dir.exists());

        let file = scratch.path().join(missing);
        fs::write(&file, "x").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o755)).unwrap();
    }
    assert_eq!(driver.review(&blueprint).await, [""; 0]);
}
