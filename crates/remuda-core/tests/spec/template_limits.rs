//! Templates at and past the limits on size, depth and memory.

use minijinja::{Environment, context};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use remuda_core::spec::layers::{MAX_BYTES, render};

/// On a thread with an eighth of the stack that the server's have.
fn outcome(script: &str) -> Result<String, String> {
    let run = || render(script, context! { a => 1, list => [1, 2] }, MAX_BYTES);
    let thread = std::thread::Builder::new().stack_size(256 << 10);
    std::thread::scope(|scope| thread.spawn_scoped(scope, run).unwrap().join().unwrap())
        .map_err(|error| error.to_string())
}

#[track_caller]
fn refused(script: &str, words: &str) {
    let start = &script[..script.len().min(100)];
    let error = outcome(script).err().unwrap_or_else(|| panic!("{start} is accepted"));
    assert!(error.contains(words), "{start}: {error}");
}

/// `before`, then `open` so many times, `middle`, `close` as many times, and `after`.
type Shape = [&'static str; 5];

fn repeated([before, open, middle, close, after]: Shape, times: usize) -> String {
    [before, &open.repeat(times), middle, &close.repeat(times), after].concat()
}

#[test]
fn each_kind_of_nesting_works_up_to_its_limit_and_is_refused_beyond() {
    let shapes: [(Shape, usize, &str); 16] = [
        (["{% if 0 %}", "{% elif 0 %}", "{% else %}1", "", "{% endif %}"], 1000, "`elif`s"),
        (["", "{% if a %}", "1", "{% endif %}", ""], 64, "blocks nest"),
        (["", "{% for i in [1] %}", "1", "{% endfor %}", ""], 64, "blocks nest"),
        (["", "{% set x %}", "", "{% endset %}", "1"], 64, "blocks nest"),
        (["{{ ", "(", "a", ")", " }}"], 64, "brackets nest"),
        (["{% set x = ", "[", "a", "]", " %}1"], 64, "brackets nest"),
        (["{% set ", "(", "x", ")", " = 1 %}1"], 64, "brackets nest"),
        (["{{ a", " * a", "", "", " }}"], 1000, "operators"),
        (["{{ a", " ~ ''", "", "", " }}"], 1000, "operators"),
        (["{{ a", " or a", "", "", " }}"], 1000, "operators"),
        (["{{ a", " | abs", "", "", " }}"], 1000, "operators"),
        (["{{ '1'", "[0]", "", "", " }}"], 1000, "operators"),
        (["{{ ", "- ", "a", "", " }}"], 1000, "operators"),
        (["{{ 1 if ", "not ", "0", "", " }}"], 999, "operators"),
        (["{{ ", "0 if 0 else ", "a", "", " }}"], 1000, "operators"),
        (["{% filter trim", " | trim", "", "", " %}1{% endfilter %}"], 1000, "operators"),
    ];
    for (shape, limit, words) in shapes {
        assert_eq!(outcome(&repeated(shape, limit)).as_deref(), Ok("1"), "{shape:?}");
        refused(&repeated(shape, limit + 1), words);
        refused(&repeated(shape, 50_000), words);
    }
}

#[test]
fn chains_that_hold_each_other_count_together() {
    let elifs = format!("{{% if 0 %}}{}", "{% elif 0 %}".repeat(600));
    refused(&format!("\n{elifs}{elifs}{{% endif %}}{{% endif %}}"), "line 2 of the script");
    let chain = " + a".repeat(600);
    refused(&format!("{{{{ (a{chain}){chain} }}}}"), "operators");
    refused(&format!("{{{{ a{chain} + (a{chain}) }}}}"), "operators");
    assert_eq!(outcome(&format!("{{{{ [a{chain}, a{chain}] | sum }}}}")).unwrap(), "1202");
    assert_eq!(outcome(&format!("{elifs}{{% endif %}}").repeat(3)).unwrap(), "");
}

#[test]
fn what_a_template_builds_as_it_runs_is_bounded() {
    let looped = |step: &str| {
        format!(
            "{{% set n = namespace(v=['x']) %}}{{% for i in range(99999) %}}{step}{{% endfor %}}"
        )
    };
    for (script, words) in [
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}".into(), "recursion limit"),
        ("{% for i in [1] recursive %}{{ loop([1]) }}{% endfor %}".into(), "recursion limit"),
        ("{{ 'x' * 10**9 }}".into(), "fuel"),
        ("{{ ([1] * 10**8) | list | length }}".into(), "fuel"),
        ("{{ [[1]] | tojson(10**10) }}".into(), "fuel"),
        ("{{ [[1]] | tojson(indent=10**10) }}".into(), "fuel"),
        ("{{ 'a\nb' | indent(10**10) }}".into(), "fuel"),
        ("{{ range(9999) | join('x' * 10**6) }}".into(), "fuel"),
        ("{{ (['x' * 10**6] * 10**6) ~ '' }}".into(), "write"),
        ("{% for i in range(9999) %}{{ 'x' * 9999 }}{% endfor %}".into(), "write"),
        (
            "{% macro f(x, n) %}{{ f([x, x], n - 1) if n else x ~ '' }}{% endmacro %}{{ f('x' * 999, 50) }}".into(),
            "write",
        ),
        ("{{ ('x' * 10**7) | quote | length }}".into(), "write"),
        (looped("{% set n.v = [n.v] %}"), "nests deeper"),
        (looped("{% set n.v = n.v | batch(1) %}"), "nests deeper"),
        (looped("{% set n.v | default([n.v], true) %}{% endset %}"), "nests deeper"),
        (looped("{% set n.v = n %}"), "nests deeper"),
        (looped("{% set n.v = n.v ~ n.v %}"), "fuel"),
        (format!("{{% set x = 1 %}}{}", "{% set x = [x] %}".repeat(200)), "nests deeper"),
        (format!("{{% with x = 1{} %}}{{% endwith %}}", ", x = [x]".repeat(200)), "nests deeper"),
        (format!("{{{{ [{}] }}}}", "1,".repeat(500_000)), "1,000,000 words"),
    ] {
        refused(&script, words);
    }
    // A namespace that held itself would be printed without end.
    let cycle = "{% set n = namespace(v=1) %}{% set n.v = n %}{{ n ~ '' }}";
    assert_eq!(outcome(cycle).unwrap().replace('"', "'"), "{'v': {'v': 1}}");
    // Each call nests its argument 60 levels further, and no assignment is involved.
    let deep =
        repeated(["{% for x in [1] recursive %}{{ loop(", "[", "x", "]", ") }}{% endfor %}"], 60);
    refused(&deep, "nests deeper");
    let views = looped("{% set n.v = n.v[::-1] * 1 %}").replace("99999", "20000") + "{{ n.v[0] }}";
    assert_eq!(outcome(&views).unwrap(), "x");
}

#[test]
fn large_ordinary_scripts_work() {
    let line = "echo {{ list[0] | quote }} {% if a == 1 %}yes{% elif a %}no{% endif %} ${#x[@]}\n";
    assert_eq!(outcome(&line.repeat(5000)).unwrap(), "echo '1' yes ${#x[@]}\n".repeat(5000));
    let text =
        format!("{{{{ a }}}}{{% raw %}}{}{{% endraw %}}", "{{ ((( - {% elif ".repeat(100_000));
    assert_eq!(outcome(&text).unwrap().len(), 1_700_001);
    let gathered = "{% set n = namespace(all=[], text='') %}{% for i in range(500) %}\
                    {% set n.all = n.all + [i] %}{% set n.text = n.text ~ 'x' %}{% endfor %}\
                    {{ n.all | sum }} {{ n.text | length }}";
    assert_eq!(outcome(gathered).unwrap(), "124750 500");
}

/// Pieces of templates, each of which is valid alone.
const PIECES: [&str; 23] = [
    " text\n",
    "{% for i in [[1, [2]], 3] recursive %}{{ loop(i) | upper if i is sequence else i + 1 }}{% endfor %}",
    "{% for i in list[1:] + [0] if i * 2 > 9 %}a{% else %}{{ a and list | length or 5 }}{% endfor %}",
    "{% macro w() %}<{{ caller([a]) }}>{% endmacro %}{% call(z) w() %}{{ z | first }}{% endcall %}",
    "{% if a + 1 == 3 %}a{% elif 0 < a * 1 < 2 %}b{% else %}c{% endif %}",
    "{% filter upper %}b{{ range(*list) | join }}{% endfilter %}",
    "{{ x }}{{ n.v }}",
    "{%- set x = a + 1 -%}",
    "{% set x=[x, {'k': (1, 2)}]%}",
    "{% set x = 1, 2 %}",
    "{% set x = 'a=b', %}",
    "{% set x, n.v = 'p', list %}",
    "{% set n.v = [n.v, x] %}",
    "{% set n.v = list | reverse | list %}",
    "{% set x = nope %}{% set x = x | default(7) %}",
    "{% set x = 1 if a == 2 %}{% set x = x ~ 'y' %}",
    "{% set x %} {{ a }} {% endset %}",
    "{% set n.v | trim | upper -%} b {% endset %}",
    "{% with p = x, q = [a, 2] | join(d='-') %}{{ p }}{{ q }}{% endwith %}",
    "{% macro m(p, q=[1, 2]) %}{{ p }}{{ q }}{% endmacro %}{% set f = m %}{{ f(p=x) }}",
    "{% for i in list %}{% set outer = loop %}{{ outer.index }}{{ outer.last }}{% endfor %}",
    "{% set other = n %}{% set other.v = dict(k=1, l=dict(m=x),) %}",
    "{% raw %}{% set x = 1 %}{% endraw %}",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(14),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_checks_on_values_change_no_result(
        pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..10),
    ) {
        let start = "{% set x = 0 %}{% set n = namespace(v=0) %}";
        let script = [start, &pieces.concat(), "{{ x }}{{ n.v }}."].concat();
        let plain = Environment::new().render_str(&script, context! { a => 1, list => [1, 2] });
        prop_assert_eq!(outcome(&script).unwrap().to_lowercase(), plain.unwrap().to_lowercase());
    }

    #[test]
    fn only_what_minijinja_refuses_is_refused_in_a_short_soup_of_tokens(
        tokens in prop::collection::vec(prop::sample::select(&[
            "{%", "%}", "{{", "}}", "-%}", " set ", " if ", " elif ", " endif ", "x", "é", ".", "=",
            ",", "|", "(", ")", "[", "]", "{", "}", "'", "\n",
        ][..]), 0..24),
    ) {
        let script = tokens.concat();
        let is_refused = outcome(&script).is_err_and(|error| !error.starts_with("undefined"));
        prop_assert!(!is_refused || Environment::new().render_str(&script, ()).is_err());
    }
}
