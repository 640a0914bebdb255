//! Files on disk: encodings, `cloud_init` and the configuration file.

use std::path::PathBuf;

use remuda_core::Environment;
use remuda_core::load::Loader;
use remuda_core::spec::{Fleet, LoadError, Text};
use serde_json::json;
use tempfile::TempDir;

use crate::fake::KINDS;
use crate::{FULL, parse, with_pool};

const CONFIG: &str = ".config/remuda/config.yaml";
const USES_LAB: &str = "fleet: demo\npools:\n  web:\n    ready: running\n    from:\n    \
    - { cloud: lab, type: a, key: { file: id } }\n    \
    - { cloud: lab, type: b, key: { File: ~/id } }";

struct Home {
    dir: TempDir,
    environment: Environment,
}

impl Home {
    fn new() -> Self {
        let dir = TempDir::new().unwrap();
        let environment = Environment::from_iter([("HOME", dir.path().to_str().unwrap())]);
        Self { dir, environment }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, bytes).unwrap();
        path
    }

    fn loader(&self) -> Loader<'_> {
        Loader { kinds: KINDS, environment: &self.environment }
    }

    fn load(&self, bytes: impl AsRef<[u8]>) -> Result<Fleet, LoadError> {
        self.loader().load(&self.write("project/remuda.yaml", bytes))
    }
}

#[test]
fn every_encoding_gives_the_same_fleet() {
    let (home, expected) = (Home::new(), parse(FULL));
    let utf16 = |text: &str, order: fn(u16) -> [u8; 2]| -> Vec<u8> {
        text.encode_utf16().flat_map(order).collect()
    };
    for text in [FULL.to_owned(), FULL.replace('\n', "\r\n")] {
        let marked = format!("\u{feff}{text}");
        assert_eq!(home.load(&text), expected);
        assert_eq!(home.load(&marked), expected);
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            assert_eq!(home.load(utf16(&marked, order)), expected);
            let unmarked = home.load(utf16(&text, order)).unwrap_err();
            assert_eq!(unmarked.hint.as_deref(), Some("save the file as UTF-8"));
        }
    }
    let error = home.load(b"fleet: a\n# caf\xe9").unwrap_err();
    assert_eq!((error.line, error.column, &*error.message), (Some(2), Some(6), "not valid UTF-8"));
    let error = home.load(b"\xff\xfea\0\0\xd8").unwrap_err();
    assert_eq!((error.column, &*error.message), (Some(2), "not valid UTF-16LE"));
}

#[test]
fn cloud_init_is_inlined() {
    let home = Home::new();
    home.write("project/extra.yaml", "\u{feff}#cloud-config\r\n");
    let fleet = home.load(with_pool("cloud_init: extra.yaml")).unwrap();
    assert_eq!(
        fleet.pools["web"].cloud_init,
        Some(Text::Inline { text: "#cloud-config\n".into() })
    );
}

#[cfg(unix)]
#[test]
fn an_endless_file_is_refused() {
    let home = Home::new();
    assert!(home.loader().load("/dev/zero".as_ref()).unwrap_err().message.contains("4 MiB"));
    assert!(home.load(with_pool("cloud_init: /dev/zero")).unwrap_err().message.contains("4 MiB"));
}

#[test]
fn only_a_missing_fleet_file_counts_as_not_found() {
    let mut home = Home::new();
    assert!(home.loader().load(&home.path("absent.yaml")).unwrap_err().is_not_found());
    let error = home.load(with_pool("cloud_init: absent.yaml")).unwrap_err();
    assert_eq!((error.is_not_found(), error.line), (false, Some(7)));
    home.environment = Environment::from_iter([("REMUDA_CONFIG", "absent.yaml")]);
    let error = home.load(FULL).unwrap_err();
    assert_eq!((error.is_not_found(), &*error.file), (false, "absent.yaml"));
}

#[test]
fn a_fleet_takes_what_it_uses_from_the_configuration_file() {
    let home = Home::new();
    home.write(
        CONFIG,
        "clouds:\n  lab: { kind: EC2, region: r, token: { secret: lab } }\n  \
         aws: { kind: ec2, region: other }\nsecrets: { lab: { file: token } }",
    );
    let fleet = home.load(USES_LAB).unwrap();
    let token = json!({ "file": home.path(".config/remuda/token") });
    assert_eq!(
        json!(fleet.clouds),
        json!({ "lab": { "kind": "ec2", "region": "r", "token": token } })
    );
    let keys: Vec<_> =
        fleet.pools["web"].from.iter().map(|it| &it.options["key"]["file"]).collect();
    assert_eq!(json!(keys), json!([home.path("project/id"), home.path("id")]));

    let configured = home.loader().configured_clouds().unwrap();
    assert_eq!((configured.len(), &configured["lab"]), (2, &fleet.clouds["lab"]));
    assert_eq!(home.load(FULL).unwrap().clouds["aws"].options["region"], "us-east-1");
}

#[test]
fn a_mistake_in_a_configured_cloud_is_shown_there() {
    let home = Home::new();
    let config = home.write(CONFIG, "clouds:\n  lab:\n    kind: ec2\n    regoin: r");
    let expected = "4:5: clouds.lab.regoin: unknown key\nhint: did you mean `region`?";
    let error = home.load(USES_LAB).unwrap_err();
    assert_eq!(error.to_string(), format!("{}:{expected}", config.display()));
    assert_eq!(home.load(FULL).unwrap().name, "training");
}
