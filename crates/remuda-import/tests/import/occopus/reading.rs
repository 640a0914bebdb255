//! Files as people save them, and files that cannot be read.

use super::*;

const ONE_NODE: &str =
    "infra_name: a\nvariables:\n  note: |\n    é\n    b\nnodes:\n  - name: n\n    type: t\n";

fn definition(more: &str) -> String {
    format!("node_def:t:\n  - resource: {RESOURCE}\n{more}")
}

#[test]
fn encodings_and_line_ends_make_no_difference() {
    let nodes = definition(
        "    contextualisation:\n      type: cloudinit\n      context_template: !yaml_import\n        url: file://c\n",
    );
    let files = [(INFRA, ONE_NODE), (NODES, &nodes), ("nodes/c", "#cloud-config\nruncmd: [é]\n")];
    let expected = import(&files).unwrap().fleet_file;
    let ways: [fn(&str) -> Vec<u8>; 2] = [
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for save in ways {
        assert_eq!(
            import(&files.map(|(name, text)| (name, save(text)))).unwrap().fleet_file,
            expected
        );
    }
}

#[test]
fn an_import_starts_at_the_folder_of_the_file_that_has_it() {
    let import = import(&[
        (INFRA, "infra_name: a\nnodes: !yaml_import { url: 'file://sub/nodes' }"),
        (
            "sub/nodes",
            "- { name: n, type: t, variables: { motd: !text_import { url: 'file://motd' } } }",
        ),
        ("sub/motd", "one: {{ two }}\n"),
        (NODES, &definition("")),
    ]);
    assert_eq!(
        parse(&import.unwrap().fleet_file)["vars"],
        json!({ "n": { "motd": "one: {{ two }}\n" } })
    );
}

#[test]
fn what_cannot_be_read_is_refused_with_its_place() {
    let nodes = definition("");
    let with_nodes = |infra: &str| import(&[(INFRA, infra), (NODES, &nodes)]);
    let two = "infra_name: a\nnodes: [&A { name: a, type: t }, &B { name: b, type: t }]\n";
    let importing = |url: &str| format!("{two}variables: !yaml_import\n  url: {url}\n");
    let errors = [
        import(&[("other", "")]),
        import(&[(INFRA, ONE_NODE)]),
        with_nodes(""),
        with_nodes(&nodes),
        with_nodes("infra_name: a\nnodes:\n\t- b"),
        with_nodes("infra_name: a\nnodes: []"),
        with_nodes("infra_name: a\nnodes:\n  - type: t"),
        with_nodes("infra_name: a\nnodes:\n  - { name: a, type: tt }"),
        with_nodes("infra_name: a\nnodes:\n  - { name: a, type: t }\n  - { name: a, type: t }"),
        with_nodes("infra_name: a\nnodes:\n  - { name: a, type: t, scaling: { min: few } }"),
        with_nodes("infra_name: a\nnodes:\n  - { name: a, type: t, filter: { type: nova } }"),
        with_nodes(&format!("{two}dependencies:\n  - [*A, *B]\n  - [*B, *A]")),
        with_nodes(&format!("{two}dependencies:\n  - [*A]")),
        with_nodes(&format!("{two}dependencies:\n  - [*A, c]")),
        with_nodes(&format!("{two}variables: !python_import {{ module: os }}")),
        with_nodes(&importing("https://example.org/a.yaml")),
        with_nodes(&importing("file://missing.yaml")),
        with_nodes(&importing("file://nodes")),
        with_nodes(&importing("file://infra.yaml")),
        import(&[(INFRA, ONE_NODE), (NODES, &definition("    health_check: { ports: [http] }"))]),
    ];
    insta::assert_snapshot!(errors.map(Result::unwrap_err).join("\n\n"));
}

#[test]
fn imports_and_aliases_are_bounded() {
    let chain = |copies: usize, length: usize| {
        let link =
            |next: usize| format!("- !yaml_import {{ url: 'file://{next}' }}\n").repeat(copies);
        let names: Vec<_> = (0..=length).map(|number| number.to_string()).collect();
        let mut files: Vec<_> = (0..length).map(|at| (&*names[at], link(at + 1))).collect();
        files.extend([(INFRA, link(0)), (&*names[length], "end".to_owned())]);
        import(&files).unwrap_err()
    };
    assert!(chain(1, 200).contains("nested deeper than the limit"));
    assert!(chain(9, 12).contains("more than the limit of 32 MiB"));
    let level = |n: usize| format!("l{}: &l{} [{}]\n", n + 1, n + 1, format!("*l{n}, ").repeat(9));
    let aliases = format!("l0: &l0 x\n{}", (0..12).map(level).collect::<String>());
    assert!(import(&[(INFRA, aliases)]).unwrap_err().contains("aliases expand"));
}

#[test]
fn a_broken_auth_data_file_is_not_quoted() {
    let nodes = definition("");
    for data in [
        "password: !hunter2",
        "password: *hunter2",
        "password: \"hunter2",
        "password: \"\\hunter2\"",
        "password: @hunter2",
        "{ hunter2: 1, hunter2: 2 }",
    ] {
        let auth = format!("resource:\n  - type: ec2\n    auth_data:\n      {data}\n");
        let error = import(&[(INFRA, ONE_NODE), (NODES, &nodes), (AUTH, &auth)]).unwrap_err();
        assert!(error.starts_with("auth.yaml:") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_secret_of_the_auth_data_file_is_left_out_wherever_else_it_is() {
    let infra = "infra_name: a\nvariables: { login: 'ada:hunter2' }\nnodes: [{ name: n, type: t }]";
    let nodes = definition(
        "    contextualisation: { type: cloudinit, context_template: { runcmd: [use hunter2] } }",
    );
    let auth = "resource: [{ type: ec2, auth_data: { accesskey: a, secretkey: hunter2 } }]";
    let import = import(&[(INFRA, infra), (NODES, &nodes), (AUTH, auth)]).unwrap();
    assert!(!format!("{import:?}").contains("hunter2"), "{import:?}");
    assert_eq!(
        parse(&user_data(&import, "n")),
        json!({ "runcmd": ["use replace_with_credential"] })
    );
    assert_eq!(import.warnings.len(), 2, "{import:?}");
}
