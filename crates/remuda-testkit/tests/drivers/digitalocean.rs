use remuda_testkit::fake::digitalocean::DigitalOcean;
use remuda_testkit::suite::Backend;

pub const BACKEND: Backend = Backend {
    sample: Some(44),
    ..Backend::new("digitalocean", || Box::new(DigitalOcean::start()))
};

/// The same, with every request and reply checked against DigitalOcean's OpenAPI file.
pub const AGAINST_THE_SPEC: Backend = Backend {
    name: "digitalocean_spec",
    start: || Box::new(DigitalOcean::start_checked()),
    needs_lab: true,
    ..BACKEND
};
