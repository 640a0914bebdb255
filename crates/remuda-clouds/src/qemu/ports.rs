//! Which ports of this computer lead to a guest.

use std::collections::BTreeSet;
use std::io;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};

use remuda_core::driver::{Attributes, ForwardedPort};
use remuda_core::spec::Problem;
use remuda_core::units::{Port, Protocol};

use super::monitor;
use crate::computer::directory::{Entry, NodeRecord, RECORD};

/// The guest's attribute that says which of its ports are forwarded.
pub const ATTRIBUTE: &str = "ports";

/// Starts the name under which a guest's record stores one forward.
const FORWARDED: &str = "remuda:forwarded:";

/// The most forwards: QEMU holds a socket for each, and macOS gives a process 256 files.
const MOST: usize = 200;
/// The first port that needs no privilege.
const UNPRIVILEGED: u16 = 1024;
/// Substitutes for ports that are taken or privileged. They lie below where systems pick the ports
/// of outgoing connections.
const SPARE: std::ops::Range<u16> = 20000..32768;

pub struct Forward {
    protocol: Protocol,
    guest: u16,
    host: u16,
}

impl Forward {
    /// This computer's end of it, as QEMU takes it.
    fn source(&self, address: Ipv4Addr) -> String {
        let protocol = if self.protocol == Protocol::Udp { "udp" } else { "tcp" };
        format!("{protocol}:{address}:{}", self.host)
    }

    pub fn rule(&self, address: Ipv4Addr) -> String {
        format!("{}-:{}", self.source(address), self.guest)
    }

    pub fn attribute(&self) -> (String, String) {
        let suffix = if self.protocol == Protocol::Udp { "/udp" } else { "" };
        (format!("{FORWARDED}{}{suffix}", self.guest), self.host.to_string())
    }

    fn of_attribute((name, host): (&String, &String)) -> Option<Self> {
        let Port { protocol, first: guest, .. } = name.rsplit_once(':')?.1.parse().ok()?;
        let forward = Self { protocol, guest, host: host.parse().ok()? };
        (forward.attribute().0 == *name).then_some(forward)
    }
}

pub fn forwards_of(record: &NodeRecord) -> impl Iterator<Item = Forward> {
    record.attributes.iter().filter_map(Forward::of_attribute)
}

/// Takes the forwards out of the attributes that a guest's record has.
pub fn extract(attributes: &mut Attributes) -> Vec<ForwardedPort> {
    let stored = attributes.extract_if(.., |name, _| name.starts_with(FORWARDED));
    let forwards = stored.filter_map(|(name, host)| Forward::of_attribute((&name, &host)));
    forwards
        .map(|it| ForwardedPort { protocol: it.protocol, port: it.guest, public_port: it.host })
        .collect()
}

/// The value of [`ATTRIBUTE`].
pub fn list(ports: &[Port]) -> String {
    let ports: BTreeSet<_> = ports.iter().collect();
    ports.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
}

/// Opens and closes ports of a guest. The caller holds the root's lock.
///
/// A forward is on record for as long as QEMU may have it, so a repeat completes the change.
pub fn change(guest: &Entry, record: &mut NodeRecord, list: &str) -> io::Result<()> {
    let ports = list.split_whitespace().map(str::parse).collect::<Result<Vec<_>, _>>();
    let mut missing = each(&ports.map_err(io::Error::other)?);
    let (mut open, closing): (Vec<_>, Vec<_>) =
        forwards_of(record).partition(|it| missing.remove(&(it.protocol, it.guest)));
    open.extend(place(guest, record.address, &missing, &open)?);
    record.attributes.extend(open.iter().map(Forward::attribute));
    guest.store(RECORD, record)?;

    // QEMU harmlessly refuses what it has done already.
    let removals =
        closing.iter().map(|it| format!("hostfwd_remove net {}\n", it.source(record.address)));
    let additions = open.iter().map(|it| format!("hostfwd_add net {}\n", it.rule(record.address)));
    if guest.is_running()? {
        monitor::send(guest, &removals.chain(additions).collect::<String>())?;
    }
    for forward in closing {
        record.attributes.remove(&forward.attribute().0);
    }
    Ok(())
}

/// Moves those forwards of a stopped guest whose ports another program has taken meanwhile.
pub fn renew(guest: &Entry, record: &mut NodeRecord) -> io::Result<()> {
    let (mut staying, mut moving) = (Vec::new(), BTreeSet::new());
    for forward in forwards_of(record) {
        match is_free(forward.protocol, record.address, forward.host)? {
            true => staying.push(forward),
            false => drop(moving.insert((forward.protocol, forward.guest))),
        }
    }
    let moved = place(guest, record.address, &moving, &staying)?;
    record.attributes.extend(moved.iter().map(Forward::attribute));
    Ok(())
}

fn each(ports: &[Port]) -> BTreeSet<(Protocol, u16)> {
    let numbers = |port: &Port| std::iter::repeat(port.protocol).zip(port.first..=port.last);
    ports.iter().flat_map(numbers).collect()
}

pub fn check(ports: &[Port]) -> Result<(), Problem> {
    match each(ports).len() {
        count if count > MOST => Err(Problem::at(
            "ports",
            format!("these are {count} ports, and `qemu` forwards {MOST}"),
        )),
        _ => Ok(()),
    }
}

/// Chooses a guest's forwards. Each port keeps its number where it can. The caller holds the root's
/// lock.
pub fn choose(guest: &Entry, address: Ipv4Addr, ports: &[Port]) -> io::Result<Vec<Forward>> {
    place(guest, address, &each(ports), &[])
}

fn place(
    guest: &Entry,
    address: Ipv4Addr,
    wanted: &BTreeSet<(Protocol, u16)>,
    staying: &[Forward],
) -> io::Result<Vec<Forward>> {
    let mut promised = promised(guest, address)?;
    promised.extend(staying.iter().map(|forward| (forward.protocol, forward.host)));
    let mut spare = SPARE.filter(|spare| wanted.iter().all(|(_, port)| port != spare));
    let forward = |&(protocol, guest): &(Protocol, u16)| {
        let own = Some(guest).filter(|port| *port >= UNPRIVILEGED);
        for host in own.into_iter().chain(&mut spare) {
            if !promised.contains(&(protocol, host)) && is_free(protocol, address, host)? {
                return Ok(Forward { protocol, guest, host });
            }
        }
        Err(io::Error::other(format!("no port of {address} is free")))
    };
    wanted.iter().map(forward).collect()
}

/// The ports of the other guests, which do not hold them while they start or are stopped. This
/// matters where all share one address.
fn promised(guest: &Entry, address: Ipv4Addr) -> io::Result<BTreeSet<(Protocol, u16)>> {
    let mut ports = BTreeSet::new();
    for other in guest.root().nodes()?.iter().filter(|other| other.id != guest.id) {
        if let Some(record) = other.load::<NodeRecord>(RECORD)?.filter(|it| it.address == address) {
            ports.extend(forwards_of(&record).map(|forward| (forward.protocol, forward.host)));
        }
    }
    Ok(ports)
}

fn is_free(protocol: Protocol, address: Ipv4Addr, port: u16) -> io::Result<bool> {
    let bound = match protocol {
        Protocol::Tcp => TcpListener::bind((address, port)).map(drop),
        Protocol::Udp => UdpSocket::bind((address, port)).map(drop),
    };
    match bound {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => Ok(false),
        Err(error) => Err(io::Error::other(format!("cannot listen on {address}:{port}: {error}"))),
    }
}
