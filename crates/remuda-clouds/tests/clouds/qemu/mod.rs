//! The `qemu` driver, called as the engine would. Guests that boot are tested through the binary.

mod changing;
mod keys;
mod lab;

use std::sync::Arc;

use remuda_clouds::Clouds;
use remuda_core::Environment;
use remuda_core::driver::{Connector, Driver};
use remuda_core::spec::Problem;
use serde_json::{Value, json};

use crate::by_hand;

fn open(keys: Value, path: &str) -> Result<Arc<dyn Driver>, Problem> {
    let cloud = by_hand::typed(by_hand::merged(json!({ "kind": "qemu", "isolated": true }), keys));
    Clouds(Environment::from_iter([("PATH", path)])).open(&cloud)
}
