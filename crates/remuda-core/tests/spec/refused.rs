use remuda_core::spec::MAX_NODES;

use crate::{FULL, edited, parse, with_pool};

/// Each change to `full.yaml`, and what the user is told.
fn report(edits: &[(&str, &str)]) -> String {
    let entry = |(old, new): &(&str, &str)| {
        let error = parse(&edited(old, new)).expect_err(new);
        format!("> {new:?}\n{error}\n\n")
    };
    edits.iter().map(entry).collect()
}

/// Mistakes that the schema has to find too.
pub const KEYS_AND_TYPES: &[(&str, &str)] = &[
    ("count: 8", "cuont: 8"),
    ("count: 8", "count: many"),
    ("count: 8", "count: -1"),
    ("count: 8", "count: [8]"),
    ("count: 8", "count: 100001"),
    ("fleet: training", "flet: training"),
    ("fleet: training", "fleet: ../Training"),
    ("fleet: training", "fleet: a-name-of-thirty-three-characters"),
    ("kind: ec2", "kind: ec3"),
    ("kind: ec2", "knid: ec2"),
    ("region: us-east-1", "regoin: us-east-1"),
    ("region: us-east-1", "region:"),
    ("endpoint:", "endpiont:"),
    ("image:", "imgae:"),
    ("disk: 200GB", "colour: red"),
    ("disk: 200GB", "disk: big"),
    ("from: [{ cloud: local }]", "from: []"),
    ("from: [{ cloud: local }]", "from: [local]"),
    ("from: [{ cloud: local }]", "count: 2"),
    ("spot: true", "spot: perhaps"),
    ("public_ip: static", "public_ip: statik"),
    ("{ port: 8000 }", "port"),
    ("{ port: 8000 }", "{ port: 8000, command: x }"),
    ("start: python3 serve.py", "start: [python3, serve.py]"),
    ("timeout: 1h 30m", "timeout: 90"),
    ("[22,", "[0,"),
    ("{ env: AWS_TOKEN }", "hunter2"),
];

#[test]
fn keys_and_types() {
    insta::assert_snapshot!(report(KEYS_AND_TYPES));
}

#[test]
fn syntax() {
    let errors = report(&[
        ("count: 8", "count: 8\n    count: 9"),
        ("    count: 8", "\tcount: 8"),
        ("    count: 8", "\u{a0}count: 8"),
        ("count: 8", "count: *eight"),
        ("count: 8", "count: !env COUNT"),
        ("count: 8", "<<: 8"),
        ("count: 8", "count: 8\0"),
        ("count: 8", "\"\\e[2J\": 8"),
        ("after: [head]", "after: &loop [*loop]"),
        ("after: [head]", "after: [head"),
        ("python3 serve.py", "echo note: this"),
        ("python3 serve.py", "{{ vars.model }}"),
        ("pools:\n", "---\npools:\n"),
        ("# Every common key, once.", "```yaml"),
    ]);
    insta::assert_snapshot!(errors);
}

#[test]
fn meaning() {
    let errors = report(&[
        ("after: [head]", "after: [haed]"),
        ("after: [head]", "after: [head, head]"),
        ("after: [head]", "after: [head, workers]"),
        ("  head:\n", "  head:\n    after: workers\n"),
        ("cloud: aws", "cloud: asw"),
        ("cloud: aws", "cloud: azure"),
        ("type: p5.48xlarge", "type:"),
        ("keep: true }", "keep: true }, { name: data, size: 1 }"),
        ("size: 100GB", "size: 500MB"),
        ("team: vision", "\"Remuda:owner\": me"),
        ("team: vision", "team: "),
        ("timeout: 1h 30m", "timeout: 0"),
        ("port: 8000", "port: 0"),
        ("port: 8000", "http: \"localhost:8000/health\""),
        ("http://127.0.0.1:5000", "ftp://127.0.0.1"),
        ("100.0/24", "100.7/24"),
        ("8000-8010", "8010-8000"),
        ("ready: running", "ready: booted"),
        ("    ready: running\n", ""),
        ("  head:\n", "  head:\n    ports: [22]\n"),
        ("{ cloud: local }", "{ cloud: local, spot: true }"),
        ("{ cloud: local }", "{ cloud: local, disk: 1 }"),
    ]);
    insta::assert_snapshot!(errors);
}

#[test]
fn templates() {
    let errors = report(&[
        ("vars.python", "vars.pyhton"),
        ("vars.python", "python"),
        ("vars.python", "vars.model.size"),
        ("vars.python", "vars.model | shout"),
        ("vars.python", "node.rank"),
        ("vars.python", ".State.Running"),
        ("vars.python", "'x' * 5000000"),
        ("{{ vars.python }}", "{% if false %}{{ vars.nope }}{% endif %}"),
        ("python: 3.10", "python:"),
        ("private_ips[0]", "private_ips[1]"),
        ("private_ips[0]", "private_ips[1] | quote"),
        ("private_ips[0]", "private_ip"),
        ("after: [head]", "after: []"),
        ("ubuntu-24.04", "\"{{ vars.model }}\""),
    ]);
    insta::assert_snapshot!(errors);
}

#[test]
fn a_kind_is_known_only_if_it_is_registered() {
    let error = parse(&edited("kind: ec2", "kind: OpenStack")).unwrap_err();
    assert!(error.message.contains("unknown kind of cloud"), "{error}");
}

#[test]
fn limits_and_prices() {
    insta::assert_snapshot!(report(&[
        ("fleet: training", "fleet: training\nttl: 0"),
        ("fleet: training", "fleet: training\nbudget: 100"),
        ("fleet: training", "fleet: training\nbudget: { totl: 1 }"),
        ("fleet: training", "fleet: training\nbudget: { total: \"1,000\" }"),
        ("count: 8", "max_price: -2"),
        ("count: 8", "gpu: H1OO:8"),
        ("count: 8", "cpus: 16..8"),
        ("count: 8", "prefer: cheap"),
        ("region: us-east-1", "region: us-east-1\n    types: { big: { gpu: 24GB+ } }"),
    ]));
}

#[test]
fn no_error_repeats_a_pasted_secret() {
    for new in [
        "token: hunter2",
        "token: [hunter2]",
        "token: { hunter2 }",
        "token: { env: hunter2/+ }",
        "token: { secret: hunter2 }",
        "token: { value: hunter2 }",
        "tokn: hunter2",
        "token: \"hunter2",
        "token: *hunter2",
        "token: !hunter2",
    ] {
        let error = parse(&edited("token: { env: AWS_TOKEN }", new)).unwrap_err();
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
    }
    let error = parse(&edited("http://", "http://me:hunter2@")).unwrap_err();
    assert_eq!(
        error.message,
        "clouds.aws.endpoint: a URL here cannot hold a user name or a password"
    );
}

#[test]
fn limits_are_refused_by_name() {
    let refusal = |text: &str| parse(text).unwrap_err().message;
    let nested =
        |lists| format!("{}x-a: {}{}", with_pool(""), "[".repeat(lists), "]".repeat(lists));
    assert!(parse(&nested(63)).is_ok());
    assert!(refusal(&nested(64)).contains("64 levels"));
    assert!(refusal(&nested(100_000)).contains("64 levels"));

    let aliases = |levels, width| {
        let level = |n| format!("x-{0}: &a{0} [{1}]\n", n + 1, format!("*a{n},").repeat(width));
        format!("x-0: &a0 []\n{}", (0..levels).map(level).collect::<String>())
    };
    assert!(refusal(&aliases(30, 9)).contains("aliases expand to more than the limit of 4 MiB"));
    assert!(refusal(&aliases(100, 1)).contains("64 levels"));
    assert!(refusal(&"#".repeat((4 << 20) + 1)).contains("4 MiB"));
    assert_eq!(refusal("# nothing\n"), "the file is empty");
}

#[test]
fn a_changed_count_is_checked_again() {
    let scaled = |pool: &str, count| {
        let mut fleet = parse(FULL).unwrap();
        fleet.pools.get_mut(pool).unwrap().count = count;
        fleet.validate().map_err(|problem| problem.to_string())
    };
    assert_eq!(scaled("workers", MAX_NODES - 1), Ok(()));
    assert!(scaled("workers", MAX_NODES).unwrap_err().contains("100001 nodes"));
    assert!(scaled("workers", u32::MAX).unwrap_err().contains("4294967296 nodes"));
    assert!(scaled("head", 0).unwrap_err().contains("`head` has `count: 0`"));
}
