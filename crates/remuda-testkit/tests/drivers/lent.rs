use std::time::Duration;

use remuda_testkit::lent::Lab;
use remuda_testkit::suite::Backend;

pub const BACKEND: Backend = Backend {
    needs_lab: true,
    instances: 3,
    poll: Duration::from_millis(200),
    sample: Some(12),
    ..Backend::new("ssh", || Box::new(Lab::start(3)))
};
