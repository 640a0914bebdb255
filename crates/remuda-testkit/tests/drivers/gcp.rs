use remuda_testkit::fake::gcp::Gcp;
use remuda_testkit::suite::Backend;

pub const BACKEND: Backend =
    Backend { sample: Some(22), ..Backend::new("gcp", || Box::new(Gcp::start())) };

/// A pool with RoCE, with every request and reply checked against Google's discovery documents.
pub const ON_ROCE_AGAINST_THE_SPEC: Backend = Backend {
    needs_lab: true,
    sample: Some(11),
    ..Backend::new("gcp_roce_spec", || Box::new(Gcp::on_roce().checked()))
};
