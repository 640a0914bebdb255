use remuda_core::load::schema;
use serde_json::Value;

use crate::accepted::SPELLINGS;
use crate::fake::KINDS;
use crate::refused::KEYS_AND_TYPES;
use crate::{FULL, edited};

fn faults(yaml: &str) -> Vec<String> {
    let file: Value = serde_saphyr::from_str(yaml).unwrap();
    let validator = jsonschema::validator_for(&schema(KINDS)).unwrap();
    validator.iter_errors(&file).map(|error| error.to_string()).collect()
}

#[test]
fn takes_what_the_loader_takes() {
    assert_eq!(faults(FULL), [""; 0]);
    for (old, new) in SPELLINGS {
        assert_eq!(faults(&edited(old, new)), [""; 0], "{new}");
    }
}

#[test]
fn refuses_wrong_keys_and_types() {
    for (old, new) in KEYS_AND_TYPES {
        assert_ne!(faults(&edited(old, new)), [""; 0], "{new}");
    }
}

#[test]
fn one_kind_does_not_take_the_keys_of_another() {
    assert_ne!(faults(&edited("kind: ec2", "kind: local")), [""; 0]);
}
