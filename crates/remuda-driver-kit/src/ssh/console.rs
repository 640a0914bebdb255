//! The serial console, which says why a machine does not answer.

use remuda_bootstrap::Masks;
use remuda_core::driver::{CloudError, ErrorKind, Host, Resource};

use super::Ssh;

const TAIL_LINES: usize = 15;
const LONGEST_LINE: usize = 200;

/// Gives a machine's console as plain text.
pub type Console = fn(&Resource) -> Option<String>;

impl Ssh {
    /// For a cloud whose consoles can be read at no cost.
    #[must_use]
    pub fn with_console(self, console: Console) -> Self {
        Self { console, ..self }
    }

    /// The error's message, and the end of the console if the machine did not answer.
    pub(super) fn with_console_tail(
        &self,
        host: &Host,
        error: &CloudError,
        masks: &Masks,
    ) -> String {
        let Some(console) = self.console_after(host, error) else { return error.message.clone() };
        let console = masks.apply(&console);
        let lines: Vec<_> = console.trim_end().lines().collect();
        let tail = lines[lines.len().saturating_sub(TAIL_LINES)..].iter();
        let tail: Vec<String> =
            tail.map(|line| line.chars().take(LONGEST_LINE).collect()).collect();
        match tail.join("\n") {
            tail if tail.is_empty() => format!("{error}; its console is empty"),
            tail => format!("{error}; its console ends:\n{tail}"),
        }
    }

    pub(super) fn console_for_logs(
        &self,
        host: &Host,
        error: CloudError,
    ) -> Result<Vec<u8>, CloudError> {
        match self.console_after(host, &error) {
            Some(console) => {
                Ok(format!("{console}\nremuda: this is the serial console; {error}\n").into())
            }
            None => Err(error),
        }
    }

    fn console_after(&self, host: &Host, error: &CloudError) -> Option<String> {
        (error.kind == ErrorKind::Unreachable).then(|| (self.console)(&host.machine))?
    }
}
