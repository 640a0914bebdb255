//! `init`: a fleet file that works as it is.

use std::fs::File;
use std::io::{ErrorKind, Write};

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
    let text = STARTER.replacen("fleet: starter", &format!("fleet: \"{name}\""), 1);
    let shown = path.display();
    File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes())).map_err(
        |error| match error.kind() {
            ErrorKind::AlreadyExists => Failure::bad_input(format!("{shown} exists already"))
                .hint("name another file with -f"),
            _ => Failure::bad_input(format!("cannot write {shown}: {error}")),
        },
    )?;
    if context.options.json {
        output::json(&json!({ "fleet": name, "file": path.to_string_lossy() }));
    }
    output::say(format!(
        "Wrote {shown}. Bring it up with `remuda up`, and down with `remuda down`."
    ));
    Ok(Exit::DONE)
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
