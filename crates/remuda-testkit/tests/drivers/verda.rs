use remuda_testkit::fake::verda::Verda;
use remuda_testkit::suite::Backend;

pub const BACKEND: Backend =
    Backend { sample: Some(44), ..Backend::new("verda", || Box::new(Verda::start())) };
