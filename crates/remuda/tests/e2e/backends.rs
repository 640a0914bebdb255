//! The clouds of the drivers' suite, for the real command.
#![allow(dead_code, reason = "the suite's backends come with more than is used here")]

#[path = "../../../remuda-testkit/tests/drivers/azure.rs"]
pub mod azure;
#[path = "../../../remuda-testkit/tests/drivers/cloudbroker.rs"]
pub mod cloudbroker;
#[path = "../../../remuda-testkit/tests/drivers/cloudsigma.rs"]
pub mod cloudsigma;
#[path = "../../../remuda-testkit/tests/drivers/digitalocean.rs"]
pub mod digitalocean;
#[path = "../../../remuda-testkit/tests/drivers/ec2.rs"]
pub mod ec2;
#[path = "../../../remuda-testkit/tests/drivers/gcp.rs"]
pub mod gcp;
#[path = "../../../remuda-testkit/tests/drivers/lambda.rs"]
pub mod lambda;
#[path = "../../../remuda-testkit/tests/drivers/lent.rs"]
pub mod lent;
#[path = "../../../remuda-testkit/tests/drivers/nebius.rs"]
pub mod nebius;
#[path = "../../../remuda-testkit/tests/drivers/openstack.rs"]
pub mod openstack;
#[path = "../../../remuda-testkit/tests/drivers/runpod.rs"]
pub mod runpod;
#[path = "../../../remuda-testkit/tests/drivers/vast.rs"]
pub mod vast;
#[path = "../../../remuda-testkit/tests/drivers/verda.rs"]
pub mod verda;
