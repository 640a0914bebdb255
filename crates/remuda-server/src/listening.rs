//! Connections: TLS, and the limits that stop a slow or greedy client from starving the others.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::failure_log::FailureLog;
use crate::{StartError, TICK, Tls};

/// The limit on connections: half of the usual limit on open files, which the ledger and the clouds
/// need too.
const MOST_CONNECTIONS: usize = 512;
/// The timeout for a TLS handshake, for a request's headers, and between requests on a connection.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_HEAD: usize = 64 << 10;
/// The timeout for a client that stops reading.
#[cfg(target_os = "linux")]
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
const TIME_TO_FINISH: Duration = Duration::from_secs(5);

pub struct Listener {
    pub address: SocketAddr,
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
}

impl Listener {
    pub async fn bind(address: SocketAddr, tls: Option<&Tls>) -> Result<Self, StartError> {
        let tls = tls.map(acceptor).transpose()?;
        let refused = |error| StartError::Listen(address, error);
        let socket = TcpListener::bind(address).await.map_err(refused)?;
        Ok(Self { address: socket.local_addr().map_err(refused)?, socket, tls })
    }

    pub async fn serve(self, router: Router, stop: impl Future<Output = ()>) {
        let connections = GracefulShutdown::new();
        tokio::select! {
            () = self.accept_for_ever(&router, &connections) => {}
            () = stop => {}
        }
        drop(self);
        let _ = timeout(TIME_TO_FINISH, connections.shutdown()).await;
    }

    async fn accept_for_ever(&self, router: &Router, connections: &GracefulShutdown) {
        let permits = Arc::new(Semaphore::new(MOST_CONNECTIONS));
        let mut failure_log = FailureLog::new("the API");
        while let Ok(permit) = Arc::clone(&permits).acquire_owned().await {
            let Some((stream, _)) = failure_log.record(self.socket.accept().await) else {
                sleep(TICK).await;
                continue;
            };
            let (tls, router, watcher) = (self.tls.clone(), router.clone(), connections.watcher());
            tokio::spawn(async move {
                // How a connection ends is the client's business.
                let _ = handle_connection(stream, tls, router, watcher).await;
                drop(permit);
            });
        }
    }
}

async fn handle_connection(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    router: Router,
    watcher: Watcher,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(WRITE_TIMEOUT));
    match tls {
        Some(tls) => {
            serve_http(timeout(HEAD_TIMEOUT, tls.accept(stream)).await??, router, watcher).await
        }
        None => serve_http(stream, router, watcher).await,
    }
}

async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    router: Router,
    watcher: Watcher,
) -> io::Result<()> {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_buf_size(LONGEST_HEAD)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    watcher.watch(connection).await.map_err(io::Error::other)
}

fn acceptor(Tls { certificate, key }: &Tls) -> Result<TlsAcceptor, StartError> {
    let unusable = |path: &Path, reason| StartError::Tls { path: path.to_owned(), reason };
    // The parser's own message may quote a line of the key.
    let unreadable = |path, what, error| match error {
        pem::Error::Io(error) => unusable(path, error.to_string()),
        _ => unusable(path, format!("it holds no {what} in PEM")),
    };
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain
        .and_then(|it: Vec<_>| if it.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(it) });
    let chain = chain.map_err(|error| unreadable(certificate, "certificate", error))?;
    let secret = PrivateKeyDer::from_pem_file(key)
        .map_err(|error| unreadable(key, "unencrypted private key", error))?;
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is far smaller")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
        .map_err(|error| unusable(key, format!("it does not go with the certificate ({error})")))?;
    Ok(TlsAcceptor::from(Arc::new(config)))
}
