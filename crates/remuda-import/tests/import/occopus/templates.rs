//! Templates are judged by what they give once they are filled in.

use super::*;

const CLUSTER: &str = r#"
infra_name: Lab
user_id: ada@example.org
variables:
  port: 8080
  version: 3.10
  debug: True
  words: a,b
  braces: "{{ kept }}"
  hard: "He said: \"it's #1\"\nC:\\new"
  db: { host: shared, tuning: { pool: 4, retries: 1 } }
  peers: [{ node: Head }, { node: Head, weight: 2, note: }]
  tls_password: "a\"b"
nodes:
  - &H { name: Head, type: plain, variables: { role: head } }
  - &M { name: middle-tier, type: plain }
  - &W
    name: worker
    type: tested
    scaling: { min: 2 }
    variables: { role: worker, leader: Head, db: { tuning: { pool: 9 } } }
  - &L { name: last, type: plain }
  - { name: apart, type: plain }
dependencies: [[*M, *H], [*W, *M], [*L, *W]]
"#;

fn with_template(tag: &str, template: &str) -> Import {
    let nodes = format!(
        "node_def:plain: [{{ resource: {RESOURCE} }}]
node_def:tested:
  - resource: {RESOURCE}
    contextualisation:
      type: cloudinit
      context_template: !{tag}
        url: file://template"
    );
    import(&[(INFRA, CLUSTER), (NODES, &nodes), ("nodes/template", template)]).unwrap()
}

fn template_warnings(import: &Import) -> String {
    warnings(import)
        .lines()
        .filter(|line| line.starts_with("nodes/"))
        .collect::<Vec<_>>()
        .join("\n")
}

#[test]
fn a_template_gives_what_it_gave_under_occopus() {
    let cases = [
        ("{{variables.port}} {{ variables['version'] }} {{variables.role}}", "8080 3.10 worker"),
        ("{{variables.debug}}{% if variables.debug %}!{% endif %}", "True!"),
        (
            "{{variables.db.host}} {{variables.db.tuning.pool}} {{variables.db.tuning.retries}}",
            "shared 9 1",
        ),
        ("{{getip('middle-tier')}} {{getprivip(\"Head\")}}", "middle-tier.public0 head.private0"),
        ("{{ getip(variables.leader) }}", "head.public0"),
        ("{{getipall('Head')}}", "['head.public0', 'head.public1']"),
        ("{{ ' '.join(getipall('Head')) }}", "head.public0 head.public1"),
        (
            "{% for node in getipall('Head') %}{{loop.index}}={{node}} {% endfor %}",
            "1=head.public0 2=head.public1 ",
        ),
        (
            "{% for p in variables.peers %}{{getip(p.node)}}:{{p.weight}};{% endfor %}",
            "head.public0:;head.public0:2;",
        ),
        ("{% for p in variables.peers %}<{{p.note}}>{% endfor %}", "<><None>"),
        ("{% for name in [1] %}{{name}}{% endfor %} {{name}}", "1 worker"),
        (
            "{% set a, b = 1, 2 %}{% macro m(x) %}<{{x}}>{% endmacro %}{{m(a + b)}} {{1.5}}",
            "<3> 1.5",
        ),
        (
            "{% for k, v in variables.db.tuning.items() %}{{k}}={{v}} {% endfor %}",
            "pool=9 retries=1 ",
        ),
        ("{{variables.words.split(',')[1].upper()}} {{variables.get('no', 'x')}}", "B x"),
        ("{{variables.no | default('d')}} {{variables.no is not defined}}", "d true"),
        ("{{cut(variables.words, 0, -1)}} {{cut(infra_name, 1, 3)}}", "a, ab"),
        (
            "{{infra_name}} {{user_id}} {{type}} {{scaling.min}} {{resource.image_id}}",
            "Lab ada@example.org tested 2 ami-1",
        ),
        (
            "{{'{{'}}.Node{{'}}'}} {% raw %}{{ vars.x }} {% if %}{% endraw %}",
            "{{.Node}} {{ vars.x }} {% if %}",
        ),
        (
            "{{variables.braces}} ${#list[@]} variables.port",
            "{{ kept }} ${#list[@]} variables.port",
        ),
        ("a {# gone #}b  {#- gone -#}  c  {{- 'd' -}}  e", "a bcde"),
        (
            "## template: jinja\n{{'{{'}} v1.name }} {{variables.port}}",
            "## template: jinja\n{{ v1.name }} 8080",
        ),
    ];
    for (template, expected) in cases {
        let import = with_template("text_import", template);
        assert_eq!(user_data(&import, "worker"), format!("{expected}\n"), "{template}");
        assert_eq!(template_warnings(&import), "", "{template}");
    }
}

#[test]
fn what_has_no_equivalent_is_named_with_its_line() {
    let template = "#!/bin/sh
cmd {{cmd('cat /run/key')}}
ibget {{ibget('node.state', node_id)}}
record {{find_node_id('Head').resource['id']}}
later {{getip('last')}}
nobody {{getip('nobody')}}
unordered {{getip('apart')}}
unquoted {{getip(Head)}}
undefined [{{variables.missing}}{{missing}}{{variables.db.missing}}]
ids {{infra_id}} {{node_id}}
encoded {{variables.role | b64encode}}
go {{.State}} {%s}
left replace_with_something
";
    let import = with_template("text_import", template);
    insta::assert_snapshot!(format!(
        "{}\n{}",
        user_data(&import, "worker"),
        template_warnings(&import)
    ));
}

#[test]
fn a_template_that_check_would_refuse_is_pointed_out() {
    let import = with_template("text_import", "#!/bin/sh\n{{ variables.port | wordwrap }}\n");
    assert!(template_warnings(&import).contains("fix it by hand"), "{}", warnings(&import));
}

#[test]
fn an_imported_cloud_config_keeps_its_comments() {
    let template = "runcmd:  # why\n- 'ping {{getip(\"Head\")}}'\nmode: 0644\n";
    let filled = user_data(&with_template("yaml_import", template), "worker");
    assert_eq!(filled, "#cloud-config\nruncmd:  # why\n- 'ping head.public0'\nmode: 0644\n");
}

#[test]
fn text_stays_text_in_a_cloud_config_however_its_scalar_is_written() {
    let hard = "He said: \"it's #1\"\nC:\\new";
    let cases = [
        ("a: \"{{variables.hard}}\\n\"", format!("{hard}\n")),
        ("a: '{{variables.hard}}'", hard.to_owned()),
        ("a: echo {{variables.hard}}", format!("echo {hard}")),
        ("a: |\n  one\n  {{variables.hard}}\n", format!("one\n{hard}\n")),
        ("a: '{{getip(''Head'')}}'", "head.public0".to_owned()),
        ("a: \"{{getip(\\\"Head\\\")}}\"", "head.public0".to_owned()),
        ("# {{ unread }} {% if\na: b", "b".to_owned()),
    ];
    for (template, expected) in cases {
        let import = with_template("yaml_import", template);
        assert_eq!(parse(&user_data(&import, "worker")), json!({ "a": expected }), "{template}");
        assert_eq!(template_warnings(&import), "", "{template}");
    }
}

#[test]
fn a_credential_that_is_filled_in_again_stays_text() {
    let mut import = with_template("yaml_import", "a: \"{{variables.tls_password}}\"");
    import.fleet_file = import.fleet_file.replace("replace_with_tls_password", "'a\"b'");
    assert_eq!(parse(&user_data(&import, "worker")), json!({ "a": "a\"b" }));
}

proptest::proptest! {
    #![proptest_config(proptest::prelude::ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..proptest::prelude::ProptestConfig::default()
    })]

    #[test]
    fn no_template_stops_the_import(
        template in r"(\{\{|\}\}|\{%|%\}|\{#|#\}|[-+ .,|=()\[\]{}'é1\n]|variables|getip|cut|raw|endraw|for|set|is|x){0,30}",
    ) {
        parse(&with_template("text_import", &template).fleet_file);
    }
}
