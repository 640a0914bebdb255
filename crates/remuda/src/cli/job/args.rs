//! The flags of `job`.

use std::path::PathBuf;

use remuda_control::jobs::{Array, JobRequest};
use remuda_core::units::HumanDuration;

use crate::cli::args::{CapacityWait, Vars, parse_assignment};

#[derive(clap::Args)]
pub struct JobArgs {
    /// The fleet's name, so that no file is needed [default: the fleet file's]
    #[arg(long, global = true, value_name = "NAME")]
    pub fleet: Option<String>,
    #[command(subcommand)]
    pub command: JobCommand,
}

#[derive(clap::Subcommand)]
pub enum JobCommand {
    /// Queue a job, bring the fleet up if need be, and print the job's id
    Submit(Box<SubmitArgs>),
    /// List the fleet's jobs, or with no fleet file those of all fleets
    List,
    /// Show what a job has printed
    Logs {
        /// The job's id
        id: i64,
        /// Go on until the job has ended
        #[arg(long)]
        follow: bool,
        /// Only this task of an array
        #[arg(long, value_name = "INDEX")]
        task: Option<u32>,
        /// Only this rank
        #[arg(long, value_name = "N")]
        rank: Option<u32>,
    },
    /// Wait until a job has ended and its results are saved, and exit with its status
    Wait {
        /// The job's id
        id: i64,
    },
    /// End a job, and save its results
    Cancel {
        /// The job's id
        id: i64,
    },
    /// Write a job's outputs into a folder for each rank or task, with its log beside that
    Fetch {
        /// The job's id
        id: i64,
        /// Where the folders go
        #[arg(value_name = "DIR")]
        directory: PathBuf,
    },
    /// Forget a job that has ended, with its saved logs and outputs
    Delete {
        /// The job's id
        id: i64,
    },
}

#[derive(clap::Args)]
pub struct SubmitArgs {
    /// An entry of the file's `jobs` [default: its only one, unless a command is given]
    name: Option<String>,
    /// The pool to run on [default: the only one]
    #[arg(long)]
    pool: Option<String>,
    /// On how many nodes to run at once [default: the whole pool, or 1 for each task of an array]
    #[arg(long, value_name = "N")]
    nodes: Option<u32>,
    /// How many GPUs to have on each node, which jobs that fit then share [default: the whole node]
    #[arg(long, value_name = "N")]
    gpus: Option<u32>,
    /// Run a task for each index, such as 0-19, with the index in $REMUDA_TASK_INDEX
    #[arg(long, value_name = "INDICES")]
    array: Option<Array>,
    /// Set a variable; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_assignment)]
    env: Vec<(String, String)>,
    /// Save this file or folder when the job ends, besides its `outputs`; may be repeated
    #[arg(long = "output", value_name = "PATH")]
    outputs: Vec<String>,
    /// How often to start again after a lost node [default: 3]
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// How long one attempt may run
    #[arg(long, value_name = "DURATION")]
    timeout: Option<HumanDuration>,
    /// Bring the fleet down when its queue is empty and the results are saved
    #[arg(long)]
    down: bool,
    #[command(flatten)]
    pub capacity_wait: CapacityWait,
    #[command(flatten)]
    vars: Vars,
    /// The program and its arguments, in place of the job's `run`. For shell syntax, use: sh -c '...'
    #[arg(last = true)]
    command: Vec<String>,
}

impl JobArgs {
    pub fn vars(&self) -> &[(String, String)] {
        match &self.command {
            JobCommand::Submit(args) => &args.vars.values,
            _ => &[],
        }
    }

    /// Whether the queue should be moved on only after the command.
    pub fn changes_queue(&self) -> bool {
        matches!(self.command, JobCommand::Submit(_) | JobCommand::Cancel { .. })
    }
}

impl SubmitArgs {
    pub fn request(&self) -> JobRequest {
        JobRequest {
            name: self.name.clone(),
            command: self.command.clone(),
            pool: self.pool.clone(),
            nodes: self.nodes,
            gpus: self.gpus,
            array: self.array.clone(),
            env: self.env.iter().cloned().collect(),
            retries: self.retries,
            timeout: self.timeout,
            outputs: self.outputs.clone(),
            down: self.down,
            snapshot: None,
        }
    }
}
