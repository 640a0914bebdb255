//! Access to remote machines, through the system's OpenSSH.
//!
//! A driver keeps an [`Ssh`] and returns it from `access`, sets `ssh_key` in its capabilities, and
//! gives each machine `Create::public_key`. Its machines show `public_ip` and `private_ip`.

mod client;
mod console;
mod firewall;
mod forward;
pub mod lent;
mod login;
mod mux;
mod peers;
mod pins;
mod reach;
mod ready;
mod route;
mod sharing;
mod update;
mod wrapper;

use std::net::TcpStream;
use std::os::fd::BorrowedFd;
use std::process::Command;
use std::time::Duration;

use async_trait::async_trait;
use remuda_bootstrap::{Masks, node};
use remuda_core::Environment;
use remuda_core::driver::{
    Access, BlueprintRequest, CloudError, Delivery, ErrorKind, Firewall, FirewallOutcome,
    ForwardedPort, Health, HealthReport, Host, LogRange, LogSink, Probe, SshRoute, Update,
};
use remuda_core::spec::{Pool, Problem, Ready, SshSettings};
use remuda_core::units::Protocol;

use self::client::{Client, Queue};
pub use self::login::usual_login;
use self::pins::Pins;
use crate::errors::invalid;
use crate::idle;
use crate::tail::last_lines;

/// Runs the user's script in the file that it is given.
pub const RUN_SCRIPT: &str = include_str!("run.sh");

/// A command that does nothing. Its argument keeps the sampler from taking it for a user's `ssh`.
const GREETING: &str = "true REMUDA_SSH=1";

pub struct Ssh {
    client: Client,
    environment: Environment,
    console: console::Console,
    login: fn(&str) -> Option<&'static str>,
    delivery: Delivery,
}

impl Ssh {
    /// Logs in under the name that is usual for a placement's image.
    pub fn new(environment: &Environment) -> Self {
        Self {
            client: Client::new(environment),
            environment: environment.clone(),
            console: |_| None,
            login: usual_login,
            delivery: Delivery::CloudInit,
        }
    }

    /// For machines whose [`Machine::delivery`](remuda_core::driver::Machine) is not cloud-init.
    #[must_use]
    pub fn with_delivery(self, delivery: Delivery) -> Self {
        Self { delivery, ..self }
    }

    /// Sets the login names for a cloud that has its own. `login` gets the placement's `image`, or
    /// an empty text. Where it has no answer or a wrong one, the machine is asked.
    #[must_use]
    pub fn with_login(self, login: fn(&str) -> Option<&'static str>) -> Self {
        Self { login, ..self }
    }
}

#[async_trait]
impl Access for Ssh {
    fn check(&self, request: &BlueprintRequest<'_>) -> Result<(), Problem> {
        let check = if self.client.is_lent { lent::check } else { reach::check };
        check(request.pool).map_err(|problem| request.pool_problem(problem))
    }

    fn check_tools(&self, settings: &SshSettings) -> Result<(), Problem> {
        self.client.program().map_err(|error| Problem::new(error.message))?;
        reach::check_identity_file(settings)
    }

    async fn probe(&self, host: &Host, check: &Ready) -> Probe {
        let masks = Masks::of(&host.secrets, &self.environment);
        ready::probe(self, host, check, &masks).await.unwrap_or_else(|error| match error.kind {
            ErrorKind::Invalid => Probe::Failed(error.message),
            _ => Probe::NotYet(self.with_console_tail(host, &error, &masks)),
        })
    }

    async fn health(&self, host: &Host, check: &Ready) -> HealthReport {
        let masks = Masks::of(&host.secrets, &self.environment);
        let health = ready::health(self, host, check, &masks).await;
        health.unwrap_or_else(|error| Health::Unreachable(error.message).into())
    }

    fn can_update(&self, pool: &Pool) -> bool {
        pool.ready != Ready::Running
    }

    async fn update(&self, host: &Host, update: &Update) -> Result<(), CloudError> {
        update::send(self, host, update).await
    }

    async fn set_firewall(
        &self,
        host: &Host,
        firewall: &Firewall,
    ) -> Result<FirewallOutcome, CloudError> {
        firewall::send(self, host, firewall).await
    }

    async fn connect(&self, host: &Host) -> Result<(), CloudError> {
        let route = self.log_in(host).await?;
        // A machine that cannot be reached now fails its command, with the status of `ssh`.
        let _ = self.prepare(Queue::Direct, host, &route).await;
        Ok(())
    }

    async fn still_connected(&self, recorded: &Host) -> Option<Host> {
        let (port, public_port) = (recorded.ssh.port(), Pins::of(recorded).ok()?.port()?);
        let mut host = recorded.clone();
        host.machine.forwarded_ports =
            vec![ForwardedPort { protocol: Protocol::Tcp, port, public_port }];
        self.client.is_connected(&host, &self.route(&host).ok()?).await.then_some(host)
    }

    async fn run_directly(
        &self,
        host: &Host,
        argv: &[String],
        stdio: [BorrowedFd<'_>; 3],
    ) -> Option<u8> {
        let route = self.route(host).ok().filter(|_| !argv.is_empty())?;
        self.client.run_shared(host, &route, &users_line(argv), stdio).await
    }

    fn command(&self, host: &Host, argv: &[String]) -> Result<Command, CloudError> {
        if argv.is_empty() {
            return Err(invalid("there is no command to run"));
        }
        self.client.batch(host, &self.route(host)?, &users_line(argv))
    }

    fn terminal(&self, host: &Host, argv: &[String]) -> Result<Command, CloudError> {
        let shell = ["sh", "-c", r#"exec "${SHELL:-sh}" -l"#].map(String::from);
        let line = users_line(if argv.is_empty() { &shell } else { argv });
        self.client.interactive(host, &self.route(host)?, &line)
    }

    async fn diagnose(&self, host: &Host, status: u8) -> Option<CloudError> {
        let route = self.route(host).ok().filter(|_| i32::from(status) == client::SSH_FAILED)?;
        let earlier = sharing::recent_failure(&self.client, host, &route);
        self.client.run(Queue::Direct, host, &route, GREETING, b"").await.err().or(earlier)
    }

    async fn gpus_idle_for(&self, host: &Host) -> Result<Option<Duration>, CloudError> {
        let route = self.open(Queue::Direct, host).await?;
        let line = node::command_line(&wrapper::check(&idle::ARGV.map(String::from)));
        idle::read(&self.client.run(Queue::Direct, host, &route, &line, b"").await?.into_stdout()?)
    }

    async fn logs(
        &self,
        host: &Host,
        range: LogRange,
        sink: &mut dyn LogSink,
    ) -> Result<(), CloudError> {
        let over_ssh = async {
            let route = self.open(Queue::Direct, host).await?;
            self.client.stream(host, &route, &node::command_line(&node::logs(range)), sink).await
        };
        match over_ssh.await {
            Err(error) if !range.follow => {
                let console = self.console_for_logs(host, error)?;
                let _ = sink.write(last_lines(&console, range.tail)).await;
                Ok(())
            }
            result => result,
        }
    }

    fn can_forward(&self) -> bool {
        true
    }

    async fn forward(&self, host: &Host, port: u16, client: TcpStream) -> Result<(), CloudError> {
        forward::relay(self, host, port, client).await
    }

    fn ssh_route(&self, host: &Host) -> Result<Option<SshRoute>, CloudError> {
        let route = self.route(host)?;
        if self.client.is_lent { self.spell_out(&route) } else { Ok(route) }.map(Some)
    }
}

/// The remote command line for a user's command.
fn users_line(argv: &[String]) -> String {
    node::command_line(&wrapper::work(argv))
}
