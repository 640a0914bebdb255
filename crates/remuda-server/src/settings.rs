//! The server's settings, and the errors that stop it from starting.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use remuda_core::Environment;
use remuda_core::driver::CloudKind;
use remuda_core::load::AdmissionPolicy;
use remuda_core::spec::LoadError;
use remuda_engine::Runtime;
use remuda_ledger::LedgerError;
use secrecy::SecretString;

use crate::Webhook;

pub struct Settings {
    pub listen: SocketAddr,
    pub tls: Option<Tls>,
    /// An admin's token besides those in the ledger.
    pub token: Option<SecretString>,
    pub policy: AdmissionPolicy,
    /// How often each fleet has a pass.
    pub interval: Duration,
    /// The pause between two searches for orphans.
    pub sweep_interval: Duration,
    pub webhook: Option<Webhook>,
    pub kinds: &'static [CloudKind],
    pub environment: Environment,
    pub runtime: Runtime,
}

/// The PEM files for TLS.
pub struct Tls {
    /// The server's certificate, followed by its chain.
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on {0}: {1}. Choose another address with --listen")]
    Listen(SocketAddr, io::Error),
    #[error("cannot use {} for TLS: {reason}", .path.display())]
    Tls { path: PathBuf, reason: String },
    #[error(transparent)]
    Configuration(#[from] LoadError),
    #[error(transparent)]
    Ledger(#[from] LedgerError),
}
