//! A task's commands as a script that behaves as it did under the other tool.

use std::sync::LazyLock;

use regex::Regex;

use super::Task;
use crate::notes::Notes;
use crate::source::Node;

/// Programs of both tools' default images, which a cloud's image may lack.
const PREINSTALLED: [&str; 6] = ["python", "pip", "pip3", "uv", "conda", "nvcc"];

/// What a tool gives a script.
pub struct Shell {
    pub tool: &'static str,
    /// How the names of its own variables start.
    pub prefixes: &'static [&'static str],
    /// Its variables, each with the shell word that has the value under Remuda.
    pub variables: &'static [(&'static str, &'static str)],
}

impl Shell {
    /// The script for `body`. Every variable is exported, since a program in the workdir may read
    /// one that `body` does not mention.
    pub fn script(&self, body: &str) -> String {
        // Remuda's scripts run under `bash -e`, and neither tool's do.
        let exports = self.variables.iter().map(|(name, word)| format!("export {name}={word}\n"));
        format!("set +e\n{}\n{}\n", exports.collect::<String>(), body.trim_end_matches('\n'))
    }

    /// The text of a command, without the task's secrets. It warns of what the command will miss.
    pub fn command(&self, text: &str, origin: &Node, task: &Task, notes: &Notes) -> String {
        static WORD: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"[\w./~-]+").expect("a valid pattern"));
        let start = origin.start_of_text();
        let text = task.env.hide_in(text, &start, notes);
        let mut missed = Vec::new();
        for (down, line) in text.lines().enumerate().filter(|it| !it.1.trim().starts_with('#')) {
            let warn = |message: String| notes.warn(&start.lines_down(down), message);
            for word in WORD.find_iter(line).map(|it| it.as_str()) {
                let name = word.split(['.', '/', '-', '~']).next().unwrap_or_default();
                if self.is_unset(name, task) && !missed.contains(&name) {
                    missed.push(name);
                    warn(format!("`{name}` has no equivalent here, and is not set"));
                } else if word.contains("sky_workdir") {
                    warn("the workdir's contents are in `~`, not `~/sky_workdir`".to_owned());
                }
            }
            let program = line.split_whitespace().next().unwrap_or_default();
            if PREINSTALLED.contains(&program) && task.container.get("image").is_none() {
                let tool = self.tool;
                notes.warn_once(
                    &start.lines_down(down),
                    format!(
                        "`{program}` comes with {tool}'s image, and a cloud's may lack it; \
                         install it in `setup`, or give the pool a `container`"
                    ),
                );
            }
        }
        text
    }

    fn is_unset(&self, name: &str, task: &Task) -> bool {
        self.prefixes.iter().any(|prefix| name.starts_with(prefix))
            && self.variables.iter().all(|it| it.0 != name)
            && task.env.get(name).is_none()
    }
}

/// The template that gives exactly this text.
pub fn literal(text: &str) -> String {
    static OPENING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\{[{%]").expect("a valid pattern"));
    OPENING.replace_all(text, r#"{{ "$0" }}"#).into_owned()
}
