//! The commands for Kubernetes, against a real control plane.

mod chart;
mod classes;
mod crashes;
mod endings;
mod gate;
mod kaito;
mod manifests;
mod rig;
