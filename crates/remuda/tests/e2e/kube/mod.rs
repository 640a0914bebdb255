//! The commands for Kubernetes, against a real control plane.

mod chart;
mod classes;
mod crashes;
mod endings;
mod gate;
mod harness;
mod kaito;
mod manifests;
