//! Jobs: each fleet's queue, first come, first served, above the engine.
//!
//! A job has one *task*, or one for each index of its array. A task has *attempts*, and an attempt
//! has a *rank* on each of its nodes. A rank runs under a detached [`Runner`], which is the truth
//! about it. A [dispatcher](dispatch) places tasks, follows their ranks, and saves their results.

mod advance;
mod calls;
mod commands;
mod dispatch;
mod hook;
mod logs;
mod masks;
mod model;
mod moving;
mod nodes;
mod place;
mod queue;
mod request;
mod results;
mod runner;
mod shell;
mod status;
mod submit;

pub(crate) use dispatch::{Dispatcher, Mode};
pub(crate) use hook::Hook;
pub use logs::{LogFilter, print_logs};
pub(crate) use moving::FINISHED;
pub(crate) use queue::Queue;
pub use request::{Array, JobRequest};
pub use results::{JobSource, Piece, Reader, Stream, StreamKind, fetch};
pub use runner::{Action, Ending, Launch, Runner, Watch, Watched};
pub use shell::ShellRunner;
pub use status::{AttemptStatus, JobState, JobStatus, RankStatus, TaskStatus};
pub use submit::Submission;

pub use crate::script::NodeError;
