//! The `port` and `http` readiness checks, made from this machine to a node's address.

use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use remuda_bootstrap::Masks;
use remuda_core::Environment;
use remuda_core::driver::Probe;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::net::TcpStream;
use url::Url;

use crate::http::{Http, excerpt};

/// The timeout of one check. A node that is still booting may drop packets, and a fresh try gets
/// through sooner.
pub const TIMEOUT: Duration = Duration::from_secs(10);

/// A client with no environment, and so no proxy: one would answer in the node's place.
static DIRECT: LazyLock<Http> =
    LazyLock::new(|| Http::new(&Environment::default()).timing_out_after(TIMEOUT));

/// Passes if the port accepts a TCP connection.
pub async fn port(address: IpAddr, port: u16) -> Probe {
    port_within(TIMEOUT, address, port).await
}

pub async fn port_within(limit: Duration, address: IpAddr, port: u16) -> Probe {
    let target = SocketAddr::new(address, port);
    match tokio::time::timeout(limit, TcpStream::connect(target)).await {
        Ok(Ok(_)) => Probe::Passed,
        Ok(Err(error)) => Probe::NotYet(format!("cannot connect to {target}: {error}")),
        Err(_) => Probe::NotYet(format!("cannot connect to {target}: timed out")),
    }
}

/// Passes if a GET is answered with a 2xx status. The host `localhost` stands for `address`.
pub async fn http(address: IpAddr, url: &str, masks: &Masks) -> Probe {
    http_within(TIMEOUT, address, url, |text| masks.apply(text)).await
}

pub async fn http_within(
    limit: Duration,
    address: IpAddr,
    url: &str,
    mask: impl Fn(&str) -> String,
) -> Probe {
    let request = aim(url, address).and_then(|url| {
        let request = ::http::Request::get(url.as_str()).body(Bytes::new()).ok()?;
        Some((request, url.origin().ascii_serialization()))
    });
    let Some((request, origin)) = request else {
        return Probe::Failed("the `http` check needs an http:// or https:// URL".into());
    };
    let Ok(sent) = tokio::time::timeout(limit, DIRECT.send(request)).await else {
        return Probe::NotYet(format!("{origin} did not answer in {} s", limit.as_secs()));
    };
    match sent {
        Ok(reply) if reply.status().is_success() => Probe::Passed,
        Ok(reply) => {
            let words = excerpt(&mask(&String::from_utf8_lossy(reply.body())));
            let separator = if words.is_empty() { "" } else { ": " };
            Probe::NotYet(format!("{origin} answered {}{separator}{words}", reply.status()))
        }
        Err(error) => Probe::NotYet(error.message),
    }
}

fn aim(url: &str, address: IpAddr) -> Option<Url> {
    let mut url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    if url.host_str() == Some("localhost") {
        url.set_ip_host(address).ok()?;
    }
    Some(url)
}

/// A check's process, which leads a group of its own.
pub struct KillGroupOnDrop(pub tokio::process::Child);

impl Drop for KillGroupOnDrop {
    fn drop(&mut self) {
        // A child has an id until it is reaped, and until then the number cannot be recycled.
        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::{Ipv4Addr, TcpListener};

    use super::*;

    const NODE: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

    async fn check_against(reply: &'static str) -> Probe {
        let listener = TcpListener::bind((NODE, 0)).unwrap();
        let url = format!("http://localhost:{}/?key=hush", listener.local_addr().unwrap().port());
        std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(stream, "HTTP/1.0 {reply}").unwrap();
        });
        let mut masks = Masks::default();
        masks.add("two  spaces");
        http(NODE, &url, &masks).await
    }

    #[test]
    fn only_the_host_localhost_stands_for_the_node() {
        let aimed = |url| aim(url, "::1".parse().unwrap()).map(String::from);
        assert_eq!(aimed("http://LocalHost:81/localhost").unwrap(), "http://[::1]:81/localhost");
        assert_eq!(aimed("https://localhost.test/").unwrap(), "https://localhost.test/");
        assert_eq!(aimed("localhost:81"), None);
    }

    #[tokio::test]
    async fn only_a_2xx_passes() {
        assert_eq!(check_against("204 No Content\r\n\r\n").await, Probe::Passed);
        for (reply, ending) in [
            ("503 Service Unavailable\r\n\r\nloading\n", "503 Service Unavailable: loading"),
            ("401 Unauthorized\r\n\r\nnot two  spaces", "401 Unauthorized: not ********"),
            ("302 Found\r\nLocation: /\r\n\r\n", "302 Found"),
        ] {
            let Probe::NotYet(why) = check_against(reply).await else { panic!("{reply}") };
            assert!(why.ends_with(ending) && !why.contains("hush"), "{why}");
        }
    }
}
