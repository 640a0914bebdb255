//! Every kind, through the shared suite.

mod azure;
mod cloudbroker;
mod cloudsigma;
mod digitalocean;
mod ec2;
mod gcp;
mod lambda;
mod lent;
mod local;
mod nebius;
mod openstack;
mod qemu;
mod runpod;
mod vast;
mod verda;

fn main() -> std::process::ExitCode {
    remuda_testkit::suite::main(&[
        local::BACKEND,
        qemu::BACKEND,
        lent::BACKEND,
        ec2::BACKEND,
        ec2::WITH_FABRIC,
        azure::VM,
        azure::VM_ON_INFINIBAND,
        azure::ACI,
        azure::AKS,
        gcp::BACKEND,
        gcp::ON_ROCE_AGAINST_THE_SPEC,
        nebius::BACKEND,
        nebius::ON_INFINIBAND,
        openstack::BACKEND,
        cloudsigma::BACKEND,
        cloudbroker::BACKEND,
        verda::BACKEND,
        digitalocean::BACKEND,
        digitalocean::AGAINST_THE_SPEC,
        vast::BACKEND,
        vast::AGAINST_THE_SPEC,
        lambda::BACKEND,
        lambda::AGAINST_THE_SPEC,
        runpod::BACKEND,
        runpod::AGAINST_THE_SPEC,
    ])
}
