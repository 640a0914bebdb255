//! `serve`: the repair loop, the REST API and the dashboard.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use remuda_clouds::KINDS;
use remuda_core::driver::Permission;
use remuda_core::load::AdmissionPolicy;
use remuda_core::units::HumanDuration;
use remuda_engine::{Interrupt, Runtime};
use remuda_ledger::{Ledger, Role};
use remuda_server::{Server, Settings, StartError, Tls, Webhook};
use secrecy::{ExposeSecret, SecretString};

use super::context::Context;
use super::exit::{Exit, Failure};
use super::log::LogArgs;
use super::{keeper, output, signals};

pub const TOKEN: &str = "REMUDA_API_TOKEN";
const FIRST_TOKEN_NAME: &str = "admin";
const SHORT_TOKEN: usize = 20;
/// Slower than a command's, since a server may be working on hundreds of fleets at once.
const HEARTBEAT: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct ServeArgs {
    /// Where to listen, as IP:PORT
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7070")]
    listen: SocketAddr,
    /// Serve HTTPS with this certificate and its chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// What fleets sent over the API may also use: clouds, env, extra, files, hosts, local, ssh
    #[arg(long, value_name = "WHAT", value_delimiter = ',')]
    allow: Vec<Permission>,
    /// The pause between two checks of a fleet
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    interval: HumanDuration,
    /// The pause between two searches for orphans
    #[arg(long, value_name = "DURATION", default_value = "10m")]
    sweep_interval: HumanDuration,
    /// Post events to this URL [default: $REMUDA_WEBHOOK, which keeps it out of the process list]
    #[arg(long, value_name = "URL")]
    webhook: Option<String>,
    #[command(flatten)]
    pub log: LogArgs,
}

pub async fn serve(context: &Context, args: ServeArgs) -> Result<Exit, Failure> {
    let settings = settings(context, args)?;
    let (has_token, has_tls) = (settings.token.is_some(), settings.tls.is_some());
    let ledger = context.ledger(false).await?;
    let server = Server::bind(ledger.clone(), settings).await.map_err(|error| match error {
        StartError::Configuration(error) => error.into(),
        StartError::Ledger(error) => error.into(),
        _ => Failure::bad_input(error),
    })?;
    if let Err(error) = ledger.check_ssh_keys_are_usable() {
        output::warn(format!("no node that takes an SSH key can be made: {error}"));
    }
    if !has_token {
        offer_first_token(context, &ledger).await?;
    }
    let address = server.address();
    if !has_tls && !address.ip().is_loopback() {
        output::warn("tokens travel in the clear; add --tls-cert and --tls-key, or TLS in front");
    }
    output::say(format!("Listening on http{}://{address}", if has_tls { "s" } else { "" }));
    tokio::select! {
        () = server.run(signals::reached(context.interrupts.clone(), Interrupt::RollBack)) => {
            output::say("Stopped. The fleets stay as they are.");
            keeper::restart_dead(context, &context.control_of(ledger.clone()), None).await;
            Ok(Exit::DONE)
        }
        () = signals::reached(context.interrupts.clone(), Interrupt::Abort) => Ok(Exit::INTERRUPTED),
    }
}

fn settings(context: &Context, args: ServeArgs) -> Result<Settings, Failure> {
    let environment = &context.environment;
    let (interval, sweep_interval) = (args.interval.duration(), args.sweep_interval.duration());
    if interval.is_zero() || sweep_interval.is_zero() {
        return Err(Failure::bad_input("--interval and --sweep-interval must be more than zero"));
    }
    let webhook = args.webhook.as_deref().or(environment.var("REMUDA_WEBHOOK")).map(|url| {
        Webhook::new(url, environment.var("REMUDA_WEBHOOK_SECRET"), environment)
            .ok_or_else(|| Failure::bad_input("the webhook is not an http:// or https:// URL"))
    });
    Ok(Settings {
        listen: args.listen,
        tls: args.tls_cert.zip(args.tls_key).map(|(certificate, key)| Tls { certificate, key }),
        token: environment.var(TOKEN).map(read_token).transpose()?,
        policy: AdmissionPolicy(args.allow.into_iter().collect()),
        interval,
        sweep_interval,
        webhook: webhook.transpose()?,
        kinds: KINDS,
        environment: environment.clone(),
        runtime: Runtime { heartbeat: HEARTBEAT, ..context.runtime.clone() },
    })
}

/// Trims a token, since a mounted secret often ends in a newline, and checks that it fits in a
/// header.
pub fn sendable(written: &str) -> Result<&str, Failure> {
    let token = written.trim();
    if token.is_empty() || !token.chars().all(|c| c.is_ascii_graphic()) {
        return Err(Failure::bad_input(format!("{TOKEN} cannot be sent in a header"))
            .hint("use ASCII letters, digits and signs, with no spaces"));
    }
    Ok(token)
}

fn read_token(written: &str) -> Result<SecretString, Failure> {
    let token = sendable(written)?;
    if token.len() < SHORT_TOKEN {
        output::warn(format!("{TOKEN} is short enough to be guessed"));
    }
    Ok(token.into())
}

/// Creates an admin token if there is none, and prints it on stdout, apart from the log.
async fn offer_first_token(context: &Context, ledger: &Ledger) -> Result<(), Failure> {
    if !ledger.tokens().await?.is_empty() {
        return Ok(());
    }
    let now = context.runtime.clock.now();
    if let Some(token) = ledger.create_token(FIRST_TOKEN_NAME, Role::Admin, now).await? {
        output::say(format!("The first token, `{FIRST_TOKEN_NAME}`, is shown only this once:"));
        output::data(token.expose_secret());
    }
    Ok(())
}
