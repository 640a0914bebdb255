//! `init`: a fleet file that works as it is.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

use remuda_clouds::{Account, Clouds};
use remuda_core::Environment;
use serde_json::json;

use super::context::Context;
use super::exit::{Exit, Failure};
use super::output;

const STARTER: &str = include_str!("starter.yaml");
const LONGEST_NAME: usize = 32;

pub fn init(context: &Context) -> Result<Exit, Failure> {
    let path = context.file_path();
    let absolute = std::path::absolute(&path).unwrap_or_default();
    let directory = absolute.parent().and_then(|parent| parent.file_name()).unwrap_or_default();
    let name = fleet_name(&directory.to_string_lossy());
    let found = found_clouds(&context.environment);
    let text = starter(&name, &found);
    let kinds: Vec<_> = found.iter().map(|it| it.kind.as_str()).collect();
    let shown = path.display();
    File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes())).map_err(
        |error| match error.kind() {
            ErrorKind::AlreadyExists => Failure::bad_input(format!("{shown} exists already"))
                .hint("name another file with -f"),
            _ => Failure::bad_input(format!("cannot write {shown}: {error}")),
        },
    )?;
    if context.options.json {
        output::json(&json!({ "fleet": name, "file": path.to_string_lossy(), "clouds": kinds }));
    }
    output::say(format!(
        "Wrote {shown}. Bring it up with `remuda up`, and down with `remuda down`."
    ));
    if !kinds.is_empty() {
        let kinds = kinds.join(", ");
        output::say(format!("This computer has credentials for {kinds}: see the file's comments."));
    }
    Ok(Exit::DONE)
}

struct FoundCloud {
    kind: String,
    /// Its entry of `clouds`, with where its credentials are.
    line: String,
}

fn found_clouds(environment: &Environment) -> Vec<FoundCloud> {
    let prospects = Clouds(environment.clone()).prospects().into_iter();
    let found = prospects.filter_map(|prospect| {
        let Account::Found(source) = prospect.account else { return None };
        // The file may be shared, and a home's path names its user.
        let home = environment.home().unwrap_or_default();
        let source = match Path::new(&source).strip_prefix(&home) {
            Ok(rest) if home.is_absolute() => format!("~/{}", rest.display()),
            _ => source,
        };
        let keys = prospect.cloud.options.iter().map(|(key, value)| format!(", {key}: {value}"));
        let (kind, keys) = (prospect.cloud.kind, keys.collect::<String>());
        let line = format!("{kind}: {{ kind: {kind}{keys} }} # from {source}");
        let ends_a_comment = |it: char| it.is_control() || matches!(it, '\u{2028}' | '\u{2029}');
        Some(FoundCloud { kind, line: line.replace(ends_a_comment, " ") })
    });
    found.collect()
}

/// The starter file, in which the clouds that were found take the example's place.
fn starter(name: &str, found: &[FoundCloud]) -> String {
    let lines = STARTER.lines().flat_map(|line| match line.trim_start_matches([' ', '#']) {
        "fleet: starter" => vec![format!("fleet: \"{name}\"")],
        _ if found.is_empty() => vec![line.to_owned()],
        text if text.starts_with("aws:") => {
            found.iter().map(|it| format!("#   {}", it.line)).collect()
        }
        text if text.starts_with("- { cloud: aws") => {
            let entries = found.iter().map(|it| format!("      # - {{ cloud: {} }}", it.kind));
            let gpu = "    # gpu: H100:1 # in place of `local`: see `remuda offers --gpu H100`";
            entries.chain([gpu.to_owned()]).collect()
        }
        _ => vec![line.to_owned()],
    });
    lines.map(|line| line + "\n").collect()
}

/// Names the fleet after its directory, so that two projects do not share one fleet by accident.
fn fleet_name(directory: &str) -> String {
    let lower = directory.to_lowercase();
    let words = lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("-");
    name.truncate(LONGEST_NAME);
    if name.is_empty() { "starter".to_owned() } else { name.trim_end_matches('-').to_owned() }
}

#[cfg(test)]
mod tests {
    use super::fleet_name;

    #[test]
    fn any_directory_gives_a_valid_name() {
        assert_eq!(fleet_name(".My Project (2)"), "my-project-2");
        assert_eq!(fleet_name("実験"), "starter");
        assert_eq!(fleet_name(&"abc-".repeat(20)), "abc-".repeat(7) + "abc");
    }
}
