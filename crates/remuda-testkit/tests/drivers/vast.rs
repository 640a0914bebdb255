use remuda_testkit::fake::vast::Vast;
use remuda_testkit::suite::Backend;

pub const BACKEND: Backend = Backend::new("vast", || Box::new(Vast::start()));

/// The same, with every request and reply checked against Vast.ai's OpenAPI file.
pub const AGAINST_THE_SPEC: Backend = Backend {
    name: "vast_spec",
    start: || Box::new(Vast::start_checked()),
    needs_lab: true,
    sample: Some(22),
    ..BACKEND
};
