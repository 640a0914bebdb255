use std::time::Duration;

use remuda_core::spec::{Fleet, PublicIp, Ready, decode};
use remuda_core::suggest::nearest;
use remuda_core::units::{Port, Size};
use serde_json::json;

use crate::fake::PlacementKeys;
use crate::{FULL, edited, parse, with_pool};

/// Each pair means the same. The schema has to take the second too.
pub const SPELLINGS: &[(&str, &str)] = &[
    ("kind: ec2", "kind: EC2"),
    ("count: 8", "count: \"8\""),
    ("count: 8", "count: 8.0"),
    ("after: [head]", "after: head"),
    ("from: [{ cloud: local }]", "from: { cloud: local }"),
    ("spot: true", "spot: Yes"),
    ("keep: true", "keep: on"),
    ("size: 100GB", "size: 100 gib"),
    ("size: 100GB", "size: 100"),
    ("public_ip: static", "public_ip: STATIC"),
    ("ready: running", "ready: Running"),
    ("port: 8000", "port: '8000'"),
    ("53/udp", "\"53/UDP\""),
    ("timeout: 1h 30m", "timeout: 90 Minutes"),
    ("  head:\n", "  head:\n    count:\n    labels:\n    public_ip:\n    volumes: ~\n"),
    ("fleet: training", "---\nx-note: anything\nfleet: !!str training"),
];

#[test]
fn every_common_key_is_read() {
    let fleet = parse(FULL).unwrap();
    let (head, workers) = (&fleet.pools["head"], &fleet.pools["workers"]);
    assert_eq!(fleet.clouds["local"].kind, "local");
    assert_eq!(fleet.clouds["aws"].settle.unwrap().duration(), Duration::from_secs(90));
    assert_eq!((head.count, &head.ready, head.ports()), (1, &Ready::Port(8000), &[Port::SSH][..]));
    assert_eq!((workers.count, workers.public_ip), (8, PublicIp::Static));
    assert_eq!(workers.timeout(), Duration::from_secs(5400));
    assert_eq!((workers.volumes[0].size.gib(), workers.volumes[0].keep), (100, true));
    assert_eq!(json!(workers.ports()), json!(["22", "53/udp", "8000-8010"]));
    assert_eq!(json!(workers.from[0].extra), json!({ "EbsOptimized": true }));
    assert_eq!(json!(workers.from[0].options), json!({ "disk": "200GB" }));
}

#[test]
fn other_spellings_mean_the_same() {
    for (old, new) in SPELLINGS {
        assert_eq!(parse(&edited(old, new)), Ok(parse(FULL).unwrap()), "{new}");
    }
}

#[test]
fn a_fleet_survives_the_ledger_and_loads_as_json() {
    let fleet = parse(FULL).unwrap();
    let stored = serde_json::to_string(&fleet).unwrap();
    assert_eq!(serde_json::from_str::<Fleet>(&stored).unwrap(), fleet);
    assert_eq!(parse(&stored).unwrap(), fleet);
    let tabbed = serde_json::to_string_pretty(&fleet).unwrap().replace("  ", "\t");
    assert_eq!(parse(&tabbed).unwrap(), fleet);
}

#[test]
fn text_arrives_as_written() {
    let words = "3.10 3.1 0644 no y 1e3 1e+21 0x1F 1_000 +1 -0 .5 22:22 2026-01-02 True true 7 \
                 .inf 0.00001 123456789012345678901234567890";
    for word in words.split_whitespace() {
        let keys = format!("labels:\n  {word}: {word}\nsetup: echo {{{{ vars.it }}}}");
        let fleet = parse(&format!("{}vars:\n  it: {word}", with_pool(&keys))).unwrap();
        let pool = &fleet.pools["web"];
        assert_eq!(pool.labels[word], word);
        assert_eq!(fleet.sample_boot("web", pool).unwrap().setup.unwrap(), format!("echo {word}"));
    }
}

#[test]
fn own_keys_beat_merged_ones_and_earlier_merges_beat_later() {
    let fleet = parse(
        "x-a: &a { count: 2, start: a, from: [{ cloud: local }] }\n\
         x-b: &b { count: 3, setup: b }\n\
         fleet: demo\npools:\n  one: *a\n  two: { start: own, <<: [*a, *b] }",
    )
    .unwrap();
    let two = &fleet.pools["two"];
    assert_eq!(
        (two.count, two.start.as_deref(), two.setup.as_deref()),
        (2, Some("own"), Some("b"))
    );
    assert_eq!(fleet.pools["one"].start.as_deref(), Some("a"));
}

#[test]
fn a_drivers_keys_get_the_same_allowances() {
    let options = json!({ "disk": "1.5 tb", "groups": 7, "key": null });
    let expected =
        PlacementKeys { disk: Some(Size::from_gib(1536)), groups: vec!["7".into()], key: None };
    assert_eq!(decode(options.as_object().unwrap()), Ok(expected));
}

#[test]
fn only_a_close_word_is_suggested() {
    let keys = ["count", "after", "from"];
    assert_eq!(nearest("cuont", keys), Some("count"));
    assert_eq!(nearest("FROM", keys), Some("from"));
    assert_eq!(nearest("size", keys), None);
}

#[test]
fn a_long_chain_of_pools_is_not_a_cycle() {
    let link = |n| format!("  p{n}: {{ from: {{ cloud: local }}, after: p{} }}\n", n + 1);
    let chain: String = (0..5000).map(link).collect();
    let text = format!("fleet: demo\npools:\n{chain}  p5000: {{ from: {{ cloud: local }} }}");
    assert_eq!(parse(&text).unwrap().pools.len(), 5001);
}
