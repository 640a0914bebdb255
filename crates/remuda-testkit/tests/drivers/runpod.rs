use remuda_testkit::fake::runpod::RunPod;
use remuda_testkit::suite::Backend;

pub const BACKEND: Backend =
    Backend { sample: Some(44), ..Backend::new("runpod", || Box::new(RunPod::start())) };

/// The same, with every request and reply checked against RunPod's OpenAPI file.
pub const AGAINST_THE_SPEC: Backend = Backend {
    name: "runpod_spec",
    start: || Box::new(RunPod::start_checked()),
    needs_lab: true,
    ..BACKEND
};
