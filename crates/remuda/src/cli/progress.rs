//! What a person sees of a run: a live line for each pool on a terminal, plain lines elsewhere.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle, TermLike};
use remuda_core::{Event, EventKind, console};
use remuda_engine::{Observer, PoolProgress};

use super::context::Context;
use super::{log, output};

const BAR: &str = "{spinner} {prefix:<14} [{bar:20}] {elapsed_precise}  {wide_msg}";
const FRAMES_PER_SECOND: u8 = 20;

/// An observer that shows only warnings, for commands that change nothing.
pub struct Warnings;

impl Observer for Warnings {
    fn event(&mut self, event: &Event) {
        if event.kind == EventKind::Warning {
            output::warn(sentence(event));
        }
    }
}

/// How the user wants runs shown.
#[derive(Clone, Copy)]
pub struct Style {
    is_live: bool,
    is_verbose: bool,
}

impl Style {
    pub fn of(context: &Context) -> Self {
        // Lines of the log would land in the middle of the bars.
        let is_live = io::stderr().is_terminal()
            && !log::is_detailed()
            && context.environment.var("TERM").is_some_and(|term| term != "dumb");
        Self { is_live, is_verbose: context.options.verbose }
    }
}

/// Shows the passes that a command makes in a keeper's place.
impl remuda_control::Listener for Style {
    fn observer(&self, _: &str) -> Box<dyn Observer + '_> {
        Box::new(Progress::in_style(Self { is_live: false, ..*self }))
    }

    fn failed(&self, message: &str) {
        output::warn(message);
    }
}

pub struct Progress {
    started: Instant,
    is_verbose: bool,
    /// `None` off a terminal.
    screen: Option<MultiProgress>,
    bars: BTreeMap<String, ProgressBar>,
}

impl Progress {
    pub fn new(context: &Context) -> Self {
        Self::in_style(Style::of(context))
    }

    pub fn in_style(Style { is_live, is_verbose }: Style) -> Self {
        let target =
            || ProgressDrawTarget::term_like_with_hz(Box::new(Terminal), FRAMES_PER_SECOND);
        let screen = is_live.then(|| MultiProgress::with_draw_target(target()));
        Self { started: Instant::now(), is_verbose, screen, bars: BTreeMap::new() }
    }

    pub fn say(&self, line: &str) {
        match &self.screen {
            Some(screen) => screen.suspend(|| output::say(line)),
            None => output::say(line),
        }
    }
}

impl Observer for Progress {
    fn event(&mut self, event: &Event) {
        let is_shown = match event.kind {
            EventKind::Warning => return self.say(&format!("warning: {}", sentence(event))),
            EventKind::NodeFailed
            | EventKind::NodeUnhealthy
            | EventKind::Doubt
            | EventKind::Waiting => true,
            // The bars would not say why.
            EventKind::NodeStopped | EventKind::NodeUpdating => true,
            // On a terminal, the bars show these.
            EventKind::NodeLaunching
            | EventKind::NodeStarting
            | EventKind::NodeReady
            | EventKind::NodeRemoved => self.screen.is_none(),
            _ => false,
        };
        if is_shown || self.is_verbose {
            let elapsed = self.started.elapsed().as_secs_f64();
            self.say(&format!("[{elapsed:6.1}s] {}", sentence(event)));
        }
    }

    fn progress(&mut self, pools: &BTreeMap<String, PoolProgress>) {
        let Some(screen) = &self.screen else { return };
        for (name, pool) in pools {
            let bar = self.bars.entry(name.clone()).or_insert_with(|| {
                let style = ProgressStyle::with_template(BAR)
                    .unwrap_or_else(|_| ProgressStyle::default_bar());
                let bar = screen.add(ProgressBar::new(0).with_style(style.progress_chars("=> ")));
                bar.set_prefix(name.clone());
                bar.enable_steady_tick(Duration::from_millis(120));
                bar
            });
            let (done, total) = match pool.wanted {
                0 => {
                    let total = bar.length().unwrap_or_default().max(pool.deleting.into());
                    (total - u64::from(pool.deleting), total)
                }
                wanted => (pool.ready.into(), wanted.into()),
            };
            bar.set_length(total);
            bar.set_position(done);
            bar.set_message(summary(pool));
        }
        self.bars.retain(|name, bar| {
            if !pools.contains_key(name) {
                bar.finish_and_clear();
            }
            pools.contains_key(name)
        });
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bars.values().for_each(ProgressBar::finish_and_clear);
    }
}

/// Stderr, drawn on through the console's queue, since Ctrl-S would block a direct write.
#[derive(Debug)]
struct Terminal;

impl Terminal {
    /// Rows and columns.
    fn size() -> (u16, u16) {
        let size = rustix::termios::tcgetwinsize(io::stderr()).ok();
        size.map(|it| (it.ws_row, it.ws_col)).filter(|it| it.0 > 0 && it.1 > 0).unwrap_or((24, 80))
    }

    fn step(&self, count: usize, direction: char) -> io::Result<()> {
        if count == 0 { Ok(()) } else { self.write_str(&format!("\x1b[{count}{direction}")) }
    }
}

impl TermLike for Terminal {
    fn width(&self) -> u16 {
        Self::size().1
    }

    fn height(&self) -> u16 {
        Self::size().0
    }

    fn move_cursor_up(&self, count: usize) -> io::Result<()> {
        self.step(count, 'A')
    }

    fn move_cursor_down(&self, count: usize) -> io::Result<()> {
        self.step(count, 'B')
    }

    fn move_cursor_right(&self, count: usize) -> io::Result<()> {
        self.step(count, 'C')
    }

    fn move_cursor_left(&self, count: usize) -> io::Result<()> {
        self.step(count, 'D')
    }

    fn write_line(&self, text: &str) -> io::Result<()> {
        self.write_str(&format!("{text}\n"))
    }

    fn write_str(&self, text: &str) -> io::Result<()> {
        // Frames must not crowd out messages.
        if console::has_room() {
            console::message(text);
        }
        Ok(())
    }

    fn clear_line(&self) -> io::Result<()> {
        self.write_str("\r\x1b[2K")
    }

    fn flush(&self) -> io::Result<()> {
        Ok(())
    }
}

pub fn sentence(event: &Event) -> String {
    let message = event.message.trim_end().replace('\n', "\n    ");
    event.node.as_ref().map_or_else(|| message.clone(), |node| format!("{node}: {message}"))
}

fn summary(pool: &PoolProgress) -> String {
    let parts = [
        (pool.wanted > 0).then(|| format!("{}/{} ready", pool.ready, pool.wanted)),
        (pool.starting > 0).then(|| format!("{} starting", pool.starting)),
        (pool.deleting > 0)
            .then(|| format!("deleting {}", output::count(pool.deleting as usize, "resource"))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
