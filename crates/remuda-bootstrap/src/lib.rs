//! What a node runs at boot and in an update, and how to ask it how that went.
//!
//! A driver describes its [`Machine`], calls [`check`] in its blueprint, and sends [`user_data`]
//! with the create. Whatever reaches the node afterwards uses [`node`], and
//! brings the same steps up to date with an [`update_script`].
//!
//! This crate is internal and has no stable interface; depend on `remuda` instead.

mod cloud_config;
pub mod container;
pub mod firewall;
pub mod gpus;
mod join;
mod machine_steps;
mod masks;
mod multipart;
pub mod node;
mod payload;
mod script;
mod secrets;
pub mod shell;
mod steps;
mod tenant;
mod update;
mod users;

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use remuda_core::driver::{BlueprintRequest, CloudError, Create, ErrorKind};
pub use remuda_core::driver::{Delivery, Device, Finder, Key, LaunchIndex, Machine};
use remuda_core::spec::{Boot, Problem};
use remuda_core::{Environment, Timestamp, Token};

pub use join::GPUSTACK_IMAGE;
pub use masks::{MaskedStream, Masks};
pub use secrets::Secrets;
pub use update::update_script;

/// Finds the EBS volume that was attached under a name such as `/dev/sdf`.
pub static EBS: Finder =
    Finder { function: "find_ebs", definition: include_str!("scripts/ebs.sh") };

/// A [`Machine::notice`] that asks EC2's metadata service.
pub const EC2_NOTICE: &str = include_str!("scripts/notice-ec2.sh");
/// A [`Machine::notice`] that asks for Azure's scheduled events.
pub const AZURE_NOTICE: &str = include_str!("scripts/notice-azure.sh");
/// A [`Machine::notice`] that asks Compute Engine's metadata server.
pub const GCP_NOTICE: &str = include_str!("scripts/notice-gcp.sh");

/// A [`Machine::moved_end`] that reads the tag `remuda:expires`.
pub const EC2_END: &str = include_str!("scripts/end-ec2.sh");
/// A [`Machine::moved_end`] that reads the metadata `remuda-end`.
pub const GCP_END: &str = include_str!("scripts/end-gcp.sh");

/// POSIX shell that defines `end_processes NAME=VALUE`, for what has that in its environment.
pub const END_PROCESSES: &str = include_str!("scripts/delivery/end_processes.sh");

/// A placeholder for the fleet's key, which is made at the first `up`.
const SAMPLE_KEY: &str = "ssh-ed25519 THE-KEY-OF-THE-FLEET";
const SAMPLE_END: Timestamp = Timestamp(1_987_654_321_000);
/// The bytes that a check allows for the real key, token and device names, which compress worse
/// than placeholders.
const MARGIN: usize = 256;

/// The user data for a create. It holds the values of secrets unless the boot defers them, so it
/// must reach no message.
///
/// Equal input gives equal bytes, as a repeated create must be the same request.
pub fn user_data(
    request: &Create,
    machine: &Machine,
    environment: &Environment,
) -> Result<Vec<u8>, CloudError> {
    user_data_with_timer(request, machine, None, environment)
}

/// [`user_data`] for a machine that powers itself off at `end`, or at whatever time its
/// [`Machine::moved_end`] comes to say.
pub fn user_data_with_timer(
    request: &Create,
    machine: &Machine,
    end: Option<Timestamp>,
    environment: &Environment,
) -> Result<Vec<u8>, CloudError> {
    let Create { mark, boot, count, public_key, .. } = request;
    let context = RenderContext {
        fleet: &mark.fleet,
        pool: mark.pool.as_deref().unwrap_or_default(),
        index: mark.index.unwrap_or_default(),
        is_batch: *count > 1,
        token: mark.token,
        public_key: public_key.as_deref(),
        boot,
        machine,
        end,
        secrets: Secrets::Shown(environment),
        checks_gpu_fitness: true,
        form: Form::Whole,
        watches_notice: true,
        mounts_scratch: true,
    };
    context
        .fit(0)
        .map(|(_, data)| data)
        .map_err(|problem| CloudError::new(ErrorKind::Invalid, problem.to_string()))
}

/// Whether the machine can boot the placement's nodes, size included. A missing secret is no
/// problem here, since `status` and `down` build blueprints too. A problem's path is relative to
/// the fleet.
pub fn check(
    request: &BlueprintRequest<'_>,
    machine: &Machine,
    environment: &Environment,
) -> Result<(), Problem> {
    check_with_timer(request, machine, false, environment)
}

/// [`check`] for [`user_data_with_timer`].
pub fn check_with_timer(
    request: &BlueprintRequest<'_>,
    machine: &Machine,
    has_timer: bool,
    environment: &Environment,
) -> Result<(), Problem> {
    tenant::check(request.boot, machine).map_err(|problem| request.pool_problem(problem))?;
    gpus::check_driver(request, machine)?;
    let end = has_timer.then_some(SAMPLE_END);
    let sample = RenderContext {
        end,
        ..RenderContext::sample(request, machine, Secrets::IfPresent(environment))
    };
    sample.fit(MARGIN).map(drop).map_err(|problem| request.pool_problem(problem))
}

/// The user data of one node as text, for a person. A problem's path is relative to the fleet.
pub fn preview(
    request: &BlueprintRequest<'_>,
    index: u32,
    machine: &Machine,
    secrets: Secrets<'_>,
) -> Result<String, Problem> {
    let context = RenderContext {
        index,
        is_batch: false,
        ..RenderContext::sample(request, machine, secrets)
    };
    let context = context.fit(0).map_or(context, |(fitting, _)| fitting);
    context.render().map_err(|problem| request.pool_problem(problem))
}

/// Everything that one create's user data, or one update, depends on.
#[derive(Clone, Copy)]
struct RenderContext<'a> {
    fleet: &'a str,
    pool: &'a str,
    /// The index of the node, or of a batch's first node.
    index: u32,
    is_batch: bool,
    token: Token,
    public_key: Option<&'a str>,
    boot: &'a Boot,
    machine: &'a Machine,
    /// When the node powers itself off.
    end: Option<Timestamp>,
    secrets: Secrets<'a>,
    /// Whether there is room for more checks of the GPUs than their count.
    checks_gpu_fitness: bool,
    form: Form,
    /// Whether there is room for the machine's `notice`.
    watches_notice: bool,
    /// Whether there is room for the step that mounts its scratch disks.
    mounts_scratch: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    /// User data with all that the steps need, but for secrets that are deferred.
    Whole,
    /// User data without the code of the steps, for want of room. The boot waits for an update.
    Lean,
    /// A container's script with only its identity and the key, for want of room. Nobody will send
    /// it steps, so it is for a pool that asks for none.
    Bare,
    /// An update for a running node, which has its identity, and knows its token and all of
    /// `machine` but the devices.
    Update,
}

impl<'a> RenderContext<'a> {
    fn sample(request: &BlueprintRequest<'a>, machine: &'a Machine, secrets: Secrets<'a>) -> Self {
        Self {
            fleet: request.fleet,
            pool: request.pool_name,
            index: 0,
            is_batch: machine.launch_index != LaunchIndex::Single,
            token: Token::from_bits(0),
            public_key: Some(SAMPLE_KEY),
            boot: request.boot,
            machine,
            end: None,
            secrets,
            checks_gpu_fitness: true,
            form: Form::Whole,
            watches_notice: true,
            mounts_scratch: true,
        }
    }

    fn notice(&self) -> Option<&'static str> {
        self.machine.notice.filter(|_| self.watches_notice)
    }

    fn scratch_model(&self) -> Option<&'static str> {
        let is_free = || self.mounts_scratch && !machine_steps::is_scratch_taken(self.boot);
        self.machine.scratch_model.filter(|_| is_free())
    }

    fn render(&self) -> Result<String, Problem> {
        match self.machine.delivery {
            Delivery::CloudInit => cloud_config::render(self),
            _ => script::render(self),
        }
    }

    /// The fullest form that the cloud takes, and its bytes.
    fn fit(self, margin: usize) -> Result<(Self, Vec<u8>), Problem> {
        match self.pack(margin) {
            Err(_) if self.boot.defers_secrets && self.form == Form::Whole => {
                Self { form: Form::Lean, ..self }.fit(margin)
            }
            Err(_) if self.checks_gpu_fitness => {
                Self { checks_gpu_fitness: false, ..self }.fit(margin)
            }
            // A pool is not refused for a step that it did not ask for.
            Err(_) if self.scratch_model().is_some() => {
                Self { mounts_scratch: false, ..self }.fit(margin)
            }
            // A pool that fits on demand is not refused as spot.
            Err(_) if self.notice().is_some() => Self { watches_notice: false, ..self }.fit(margin),
            Err(problem) if self.form == Form::Whole && self.is_container() => {
                match tenant::asks_for_steps(self.boot) {
                    true => Err(problem.hint("remove `ready: running`, so that steps go over SSH")),
                    false => Self { form: Form::Bare, ..self }.fit(margin),
                }
            }
            data => Ok((self, data?)),
        }
    }

    fn is_container(&self) -> bool {
        matches!(self.machine.delivery, Delivery::Container { .. })
    }

    /// The user data as bytes. It is compressed only if the text does not fit, since people read it
    /// in their cloud's console.
    fn pack(&self, margin: usize) -> Result<Vec<u8>, Problem> {
        let Machine { cloud, limit, gzip, .. } = *self.machine;
        let mut data = self.render()?.into_bytes();
        if gzip && data.len() + margin > limit {
            let mut packer = GzEncoder::new(Vec::new(), Compression::best());
            data = (packer.write_all(&data).and_then(|()| packer.finish()))
                .map_err(|error| Problem::new(format!("cannot pack the user data: {error}")))?;
        }
        let (size, packed) = (data.len() + margin, if gzip { " with gzip" } else { "" });
        if size > limit {
            let message =
                format!("the user data comes to {size} bytes{packed}, and {cloud} takes {limit}");
            return Err(Problem::new(message).hint("have `setup` download the larger files"));
        }
        Ok(data)
    }
}

/// Whether text passes through YAML and MIME parsers of any age unchanged.
fn is_plain(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n'))
}
