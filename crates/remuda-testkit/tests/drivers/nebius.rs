use remuda_testkit::fake::nebius::Nebius;
use remuda_testkit::suite::Backend;

pub const BACKEND: Backend =
    Backend { sample: Some(22), ..Backend::new("nebius", || Box::new(Nebius::start())) };

pub const ON_INFINIBAND: Backend = Backend {
    sample: Some(11),
    ..Backend::new("nebius_infiniband", || Box::new(Nebius::on_infiniband()))
};
