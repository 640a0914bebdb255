use remuda_core::spec::{Addresses, Fleet, LoadError, PoolAddresses, Slot};
use serde_json::json;

use crate::{parse, with_pool};

/// `web` has the script under `key`, and comes after `the-head`.
fn fleet(key: &str, script: &str) -> Result<Fleet, LoadError> {
    let pool = with_pool(&format!("after: the-head\n{key}: {}", json!(script)));
    parse(&format!(
        "{pool}  the-head: {{ count: 99999, from: {{ cloud: local }} }}\n\
         vars: {{ a: \"it's <$(b)>\", b: [1, 2], c: 3, tls: No }}"
    ))
}

fn filled(script: &str) -> String {
    let fleet = fleet("setup", script).unwrap();
    let private_ips = vec!["10.0.0.1".into(), "10.0.0.2".into()];
    let head = PoolAddresses { private_ips, public_ips: vec!["192.0.2.1".into()] };
    let addresses = Addresses::from([("the-head".into(), head)]);
    fleet.boot(&Slot::new("web", 1), &fleet.pools["web"], &addresses).unwrap().setup.unwrap()
}

#[test]
fn scripts_are_filled_in() {
    for (script, expected) in [
        ("{{ fleet }} {{ pool }} {{ node | quote }}", "demo web 'web-1'"),
        ("{{ fleet.name }} {{ pool.size }} {{ node.name }} {{ node.index + 1 }}", "demo 1 web-1 2"),
        ("{{ vars.a }}\n", "it's <$(b)>\n"),
        ("{{ vars.a | quote }}", r"'it'\''s <$(b)>'"),
        ("{{ vars.c + 1 }}\r\nnext\r\n", "4\nnext\n"),
        ("{{ vars.d | default(5) }}{{ 'x' if vars.c > 3 }}", "5"),
        ("{% for n in vars.b %}{{ n }};{% endfor %}", "1;2;"),
        ("{{ pools['the-head'].private_ips | join(',') }}", "10.0.0.1,10.0.0.2"),
        ("{{ pools['the-head'].public_ips[-1] }}", "192.0.2.1"),
        ("${#array[@]} {{ vars.c }} ${##} #}", "${#array[@]} 3 ${##} #}"),
        ("{% raw %}{{.Id}} {{ vars.nope }}{% endraw %}", "{{.Id}} {{ vars.nope }}"),
    ] {
        assert_eq!(filled(script), expected);
    }
}

#[test]
fn the_sample_has_the_longest_addresses_for_every_node() {
    let fleet = fleet("start", "{{ pools['the-head'].private_ips | join(' ') }}").unwrap();
    let start = fleet.sample_boot("web", &fleet.pools["web"]).unwrap().start.unwrap();
    assert_eq!(start.len(), 99_999 * 16 - 1);
}

#[test]
fn a_template_of_cloud_init_itself_is_left_alone() {
    let text = "## template: jinja\n#cloud-config\nhostname: {{ v1.instance_id }}{{ vars.a }}\n";
    let fleet = fleet("cloud_init", text).unwrap();
    assert_eq!(fleet.sample_boot("web", &fleet.pools["web"]).unwrap().cloud_init.unwrap(), text);
    assert!(fleet.vars_used_by(&fleet.pools["web"]).is_empty());
}

#[test]
fn a_pool_depends_only_on_the_vars_that_it_can_read() {
    for (script, expected) in [
        ("env vars; echo vars.a", ""),
        ("{{ vars.c }} # vars", "c"),
        ("{{ vars.a[:2] }}{{ vars['c'] }}", "a c"),
        ("{% if false %}{{ vars.b }}{% endif %}", "b"),
        ("{{ '}} vars' ~ {'k': {'k': 1}} ~ vars.c }}", "c"),
        ("{% raw %}{{ vars.a }}{% endraw %}{{ vars.c }}", "c"),
        ("{{ vars | tojson }}", "a b c tls"),
        ("{% set name = 'a' %}{{ vars[name] }}", "a b c tls"),
    ] {
        let fleet = fleet("setup", script).unwrap();
        let used: Vec<_> = fleet.vars_used_by(&fleet.pools["web"]).into_keys().collect();
        assert_eq!(used.join(" "), expected, "{script}");
    }
}

#[test]
fn only_a_template_that_reads_node_parts_a_batch() {
    for (script, expected) in [("{{ node.index }}", true), ("node {{ pool.size }}", false)] {
        assert_eq!(fleet("start", script).unwrap().pools["web"].differs_by_node(), expected);
    }
}

fn doubling(first: &str, next: &str) -> String {
    let step = format!("{{% set n.v = {next} %}}").repeat(60);
    format!("{{% set n = namespace(v={first}) %}}{step}{{{{ n.v }}}}")
}

#[test]
fn traps_are_named() {
    for (script, expected) in [
        ("{{ pools.the-head.private_ips[0] }}", "needs brackets: `pools[\"the-head\"]`"),
        ("{% if vars.tls %}--tls{% endif %}", "write `tls: false`"),
        ("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", "steps"),
        ("{{ pools['the-head'].private_ips[99999] | tojson }}", "`count: 99999`"),
        ("{{ [nope] | join }}", "has no value"),
        ("{% if pool == 'web' %}x{% endif %}", "compare `pool.name`"),
        (&doubling("'x'", "n.v ~ n.v"), "too many steps"),
        (&doubling("'x'", "[n.v, n.v]"), "4 MiB"),
    ] {
        let error = fleet("setup", script).expect_err(script).to_string();
        assert!(error.contains(expected), "{error}");
    }
}
