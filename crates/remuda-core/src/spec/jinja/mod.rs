//! Jinja, set up for shell scripts: strict, bounded and without escaping.

mod source;
mod values;

use std::sync::atomic::{AtomicUsize, Ordering};

use minijinja::machinery::{eval, get_compiled_template, make_string_output};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, StringInput, ValueKind};
use minijinja::{
    AutoEscape, Environment, Error, ErrorKind, State, UndefinedBehavior, Value, filters,
};

use super::text::MAX_BYTES;
use values::Extent;

/// The most steps that a template may take: enough for a few lines about each node of the largest
/// fleet. A step also pays for 64 bytes of the strings that a template builds, which bounds its
/// memory.
const FUEL: u64 = 3_000_000;

/// A stack large enough to parse any template within the limits, also in a debug build. A stack
/// takes memory only as far as it is used.
const STACK: usize = 32 << 20;
/// The limit on all output. What macros and `set` blocks write counts too, and may be written
/// again.
const MOST_WRITTEN: usize = 8 * MAX_BYTES;

/// `room` is the most bytes that may come out.
pub fn render(source: &str, context: Value, room: usize) -> Result<String, Error> {
    if source.len() > MAX_BYTES {
        return Err(ErrorKind::WriteFailure.into());
    }
    // Shell has `${#array[@]}`, so comments get delimiters that no script can hold.
    let mut syntax = SyntaxConfig::builder();
    let syntax = syntax.comment_delimiters("\0#", "#\0").keep_trailing_newline(true).build()?;
    source::check(source, &syntax)?;
    // On a stack of its own, so that a template which one thread accepts overflows no other.
    let output = stacker::grow(STACK, || run(source, syntax, context))?;
    if output.len() <= room { Ok(output) } else { Err(ErrorKind::WriteFailure.into()) }
}

fn run(source: &str, syntax: SyntaxConfig, context: Value) -> Result<String, Error> {
    let mut environment = Environment::new();
    environment.set_syntax(syntax);
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_fuel(Some(FUEL));
    // Without this, a release build's errors do not say which expression failed.
    environment.set_debug(true);
    let written = AtomicUsize::new(0);
    environment.set_formatter(move |output, state, value| {
        // An inline `if` without `else` gives the one undefined value that may be printed.
        let text = if value.is_undefined() { String::new() } else { as_written(state, value)? };
        if written.fetch_add(text.len(), Ordering::Relaxed) + text.len() > MOST_WRITTEN {
            return Err(ErrorKind::WriteFailure.into());
        }
        Ok(output.write_str(&text)?)
    });
    environment.add_filter("quote", quote);
    environment.add_filter("tojson", tojson);
    environment.add_filter("join", join);
    values::add_filters(&mut environment);
    let template = environment.template_from_str(source)?;
    let compiled = get_compiled_template(&template);
    let program = values::with_checks(&compiled.instructions);
    let blocks = compiled.blocks.iter().map(|(name, block)| (*name, values::with_checks(block)));
    let (blocks, mut text) = (blocks.collect(), String::new());
    let mut output = make_string_output(&mut text);
    eval(&environment, &program, context, &blocks, &mut output, AutoEscape::None)?;
    drop(output);
    Ok(text)
}

/// A value as the user wrote it. Jinja would print `True` for `true`, and `None` for a var without
/// a value.
fn as_written(state: &State<'_, '_>, value: &Value) -> Result<String, Error> {
    match value.kind() {
        ValueKind::Undefined | ValueKind::None => Err(ErrorKind::UndefinedError.into()),
        ValueKind::Bool | ValueKind::Number => {
            Ok(serde_json::to_string(value).unwrap_or_else(|_| value.to_string()))
        }
        _ => defined(state, value).map(|_| value.to_string()),
    }
}

/// One word for a POSIX shell.
fn quote(state: &State<'_, '_>, value: &Value) -> Result<String, Error> {
    Ok(format!("'{}'", as_written(state, value)?.replace('\'', r"'\''")))
}

/// Checks a value that is about to be written out. Strict mode lets an undefined one pass into a
/// list, `tojson` and `join`.
fn defined(state: &State<'_, '_>, value: &Value) -> Result<Extent, Error> {
    if value.as_str().is_some_and(|text| text.len() > MAX_BYTES) {
        return Err(ErrorKind::WriteFailure.into());
    }
    let extent = Extent::of(state, value)?;
    if extent.has_undefined { Err(ErrorKind::UndefinedError.into()) } else { Ok(extent) }
}

fn tojson(
    state: &State<'_, '_>,
    value: &Value,
    indent: Option<Value>,
    options: Kwargs,
) -> Result<Value, Error> {
    let Extent { items, levels, .. } = defined(state, value)?;
    // The indentation is paid for before it is made.
    let width = indent.clone().or(options.peek("indent").ok()).and_then(|it| it.as_usize());
    let spaces = (items * levels as u64).saturating_mul(width.unwrap_or(2) as u64);
    state.consume_fuel(spaces / 32)?;
    filters::tojson(value, indent, options)
}

fn join(
    state: &mut State<'_, '_>,
    value: &Value,
    joiner: Option<StringInput<'_>>,
    attribute: Option<&str>,
    options: Kwargs,
) -> Result<Value, Error> {
    defined(state, value)?;
    filters::join(state, value, joiner, attribute, options)
}
