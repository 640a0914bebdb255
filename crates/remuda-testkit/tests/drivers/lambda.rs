use remuda_testkit::fake::lambda::Lambda;
use remuda_testkit::suite::Backend;

pub const BACKEND: Backend = Backend::new("lambda", || Box::new(Lambda::start()));

/// The same, with every request and reply checked against Lambda's OpenAPI file.
pub const AGAINST_THE_SPEC: Backend = Backend {
    name: "lambda_spec",
    start: || Box::new(Lambda::start_checked()),
    needs_lab: true,
    sample: Some(20),
    ..BACKEND
};
