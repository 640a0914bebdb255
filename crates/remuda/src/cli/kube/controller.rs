//! `kube controller`. It reads gpu-provisioner's variables, so that it can replace that controller.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use clap::builder::BoolishValueParser;
use remuda_clouds::KINDS;
use remuda_core::driver::Permission;
use remuda_core::load::AdmissionPolicy;
use remuda_core::units::HumanDuration;
use remuda_engine::{Interrupt, Runtime};
use remuda_kube::controller::{self, ControllerError, Settings};

use crate::cli::context::Context;
use crate::cli::exit::{Exit, Failure};
use crate::cli::log::LogArgs;
use crate::cli::signals;

/// Slower than a command's, since hundreds of claims may be launching at once.
const HEARTBEAT: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct ControllerArgs {
    /// How long to try for a claim's machine
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = positive)]
    launch_timeout: Duration,
    /// How long a machine may take to join, before its claim is deleted
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = positive)]
    registration_timeout: Duration,
    /// How long a Node may be unhealthy, before its claim is deleted
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = positive)]
    repair_after: Duration,
    /// Leave unhealthy Nodes alone, as does NodeRepair=false in $FEATURE_GATES
    #[arg(long)]
    no_repair: bool,
    /// The pause between two comparisons of a cloud with the claims
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = positive)]
    sweep_interval: Duration,
    /// What a RemudaNodeClass may also use: clouds, env, extra, files, hosts, local, ssh
    #[arg(long, value_name = "WHAT", value_delimiter = ',')]
    allow: Vec<Permission>,
    /// How long a dead leader holds the others up
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = positive)]
    lease_duration: Duration,
    /// Lead without a Lease. Only for a single replica
    #[arg(long, env = "DISABLE_LEADER_ELECTION", value_parser = BoolishValueParser::new())]
    no_leader_election: bool,
    /// The address of the two ports [default: 0.0.0.0 in a pod, else 127.0.0.1]
    #[arg(long, value_name = "IP")]
    bind: Option<IpAddr>,
    /// The port of /healthz and /readyz
    #[arg(long, value_name = "PORT", env = "HEALTH_PROBE_PORT", default_value = "8081")]
    health_port: u16,
    /// The port of /metrics
    #[arg(long, value_name = "PORT", env = "METRICS_PORT", default_value = "8080")]
    metrics_port: u16,
    #[command(flatten)]
    pub log: LogArgs,
}

fn positive(text: &str) -> Result<Duration, String> {
    let duration = text.parse::<HumanDuration>()?.duration();
    if duration.is_zero() { Err("it must be more than zero".to_owned()) } else { Ok(duration) }
}

pub async fn run(context: &Context, args: ControllerArgs) -> Result<Exit, Failure> {
    let environment = &context.environment;
    let mut gates = environment.var("FEATURE_GATES").unwrap_or_default().split(',');
    let is_gated = gates.any(|gate| gate.trim().eq_ignore_ascii_case("NodeRepair=false"));
    let is_in_pod = environment.var("KUBERNETES_SERVICE_HOST").is_some();
    let usual_address = if is_in_pod { Ipv4Addr::UNSPECIFIED } else { Ipv4Addr::LOCALHOST };
    let settings = Settings {
        launch_timeout: args.launch_timeout,
        registration_timeout: args.registration_timeout,
        repair_after: (!args.no_repair && !is_gated).then_some(args.repair_after),
        sweep_interval: args.sweep_interval,
        lease_duration: (!args.no_leader_election).then_some(args.lease_duration),
        address: args.bind.unwrap_or(usual_address.into()),
        health_port: args.health_port,
        metrics_port: args.metrics_port,
        is_verbose: context.options.verbose || environment.var("LOG_LEVEL") == Some("debug"),
        policy: AdmissionPolicy(args.allow.into_iter().collect()),
        kinds: KINDS,
        environment: environment.clone(),
    };
    let clouds = context.loader().clouds_within(&settings.policy)?;
    let runtime = Runtime { heartbeat: HEARTBEAT, ..context.runtime.clone() };
    let stop = signals::reached(context.interrupts.clone(), Interrupt::RollBack);
    match controller::run(settings, clouds, runtime, stop).await {
        Ok(()) => Ok(Exit::DONE),
        Err(ControllerError::Start(problem)) => Err(problem.into()),
        Err(error) => Err(Failure::failed(error)),
    }
}
