use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use remuda_core::units::{Cidr, HumanDuration, Port, Protocol, Size};

/// Both lists are separated by `|`. An accepted form is `written=printed`.
fn check<T: FromStr<Err = String> + Display>(accepted: &str, refused: &str) {
    for (written, printed) in accepted.split('|').map(|pair| pair.split_once('=').unwrap()) {
        assert_eq!(written.parse::<T>().map(|it| it.to_string()).as_deref(), Ok(printed));
    }
    for written in refused.split('|') {
        assert!(written.parse::<T>().is_err(), "{written}");
    }
}

#[test]
fn sizes() {
    check::<Size>(
        "100GB=100GiB| 100 gib =100GiB|100G=100GiB|1.5TB=1536GiB|7=7GiB|2048Mi=2GiB",
        "|0|-1|1.5GB|1,5TB|500MB|GB|1GB 2|107374182400|1.2.3GB|10s",
    );
}

#[test]
fn spans() {
    check::<HumanDuration>(
        "90m=1h 30m|1H30M=1h 30m|1d=1d|500ms=500ms|2 hours=2h|1.5 min=1m 30s|0=0s|1 day, 2 hrs=1d 2h",
        "|90|1h 30|-1m|1:30|1m 30m|1 month|h|3651d|1h,|1,5h",
    );
}

#[test]
fn ports() {
    check::<Port>(
        "22=22|22/tcp=22|53/UDP=53/udp|8000 - 8010=8000-8010|1-65535/udp=1-65535/udp",
        "|0|65536|-1|2-1|22/icmp|ssh|22, 80|80:8080",
    );
}

#[test]
fn ranges() {
    check::<Cidr>(
        "192.0.2.7=192.0.2.7/32|0.0.0.0/0=0.0.0.0/0|2001:DB8:0::/32=2001:db8::/32|::1=::1/128",
        "|192.0.2.7/24|192.0.2.0/33|192.0.2|010.0.0.1|192.0.2.0/|example.com",
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_span_reads_back(nanos in 0..=3650 * 86_400 * 1_000_000_000_u64, shift in 0..60) {
        let span = HumanDuration::new(Duration::from_nanos(nanos >> shift));
        prop_assert_eq!(span.to_string().parse(), Ok(span));
    }

    #[test]
    fn a_size_is_gib_however_it_is_spelt(gib in 1..=u32::MAX, unit in " {0,2}([gG][iI]?[bB]?)?") {
        prop_assert_eq!(format!("{gib}{unit}").parse(), Ok(Size::from_gib(gib)));
    }

    #[test]
    fn a_port_reads_back(one in 1..=u16::MAX, other in 1..=u16::MAX, udp: bool) {
        let protocol = if udp { Protocol::Udp } else { Protocol::Tcp };
        let port = Port { protocol, first: one.min(other), last: one.max(other) };
        prop_assert_eq!(port.to_string().parse(), Ok(port));
    }

    #[test]
    fn whatever_is_accepted_reads_back(text in "([0-9]{1,22}[ .:/,-]?(d|m|gb|tb|udp|é)?){1,4}") {
        fn stable<T: FromStr + Display + PartialEq>(text: &str) -> bool {
            text.parse().ok().is_none_or(|it: T| it.to_string().parse().ok() == Some(it))
        }
        prop_assert!(stable::<Size>(&text) && stable::<HumanDuration>(&text));
        prop_assert!(stable::<Port>(&text) && stable::<Cidr>(&text));
    }
}
