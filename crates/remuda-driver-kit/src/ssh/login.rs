//! Finding the name and the keys to log in with.

use remuda_core::driver::{CloudError, ErrorKind, Host, SshRoute};
use remuda_core::spec::is_ssh_name;

use super::client::{Answer, Queue};
use super::pins::{Login, Pins, keys_of};
use super::{GREETING, Ssh, lent, peers, route};

const ROOT: &str = "root";

/// A word of an image's name, and that image's login. The first match counts.
const USUAL: &[(&str, &str)] = &[
    ("ubuntu", "ubuntu"),
    ("debian", "debian"),
    ("amazon-linux", "ec2-user"),
    ("rocky", "rocky"),
    ("alma", "almalinux"),
    ("fedora", "fedora"),
    ("centos", "cloud-user"),
    ("rhel", "cloud-user"),
];

/// The login name that a distribution's own cloud images have.
pub fn usual_login(image: &str) -> Option<&'static str> {
    let image = image.rsplit('/').next()?.to_lowercase();
    // Chameleon's builds of any distribution.
    if image.starts_with("cc-") {
        return Some("cc");
    }
    USUAL.iter().find(|(word, _)| image.contains(word)).map(|(_, login)| *login)
}

impl Ssh {
    /// The route to a machine, as far as it is known without connecting.
    pub(super) fn route(&self, host: &Host) -> Result<SshRoute, CloudError> {
        match self.client.is_lent {
            true => lent::route(&lent::Folder::of(&host.machine.id)?.host),
            false => route::to(host, &self.likeliest_login(host)?),
        }
    }

    fn likeliest_login(&self, host: &Host) -> Result<Login, CloudError> {
        let mut login = Pins::of(host)?.login().unwrap_or_else(|| {
            let usual = || (self.login)(host.image.as_deref().unwrap_or_default());
            Login::of(host.machine.login.as_deref().or_else(usual).unwrap_or(ROOT))
        });
        login.user = host.ssh.user.clone().unwrap_or(login.user);
        login.has_own_keys &= host.ssh.identity_file.is_none();
        Ok(login)
    }

    /// The route to a machine that has accepted a login, now or earlier. The first login pins its
    /// host key.
    pub(super) async fn log_in(&self, host: &Host) -> Result<SshRoute, CloudError> {
        let pins = Pins::of(host)?;
        if self.client.is_lent {
            pins.make()?;
        } else if pins.login().is_none() {
            pins.clear()?;
            let found = self.find_login(host, &pins).await;
            pins.clear_attempt();
            pins.keep(&found?)?;
        }
        self.route(host)
    }

    /// As [`log_in`](Self::log_in), for commands that follow at once.
    pub(super) async fn open(&self, queue: Queue, host: &Host) -> Result<SshRoute, CloudError> {
        let route = self.log_in(host).await?;
        self.prepare(queue, host, &route).await.map(|()| route)
    }

    /// Starts the shared connection, and sends the peer key to a machine that has not had it.
    pub(super) async fn prepare(
        &self,
        queue: Queue,
        host: &Host,
        route: &SshRoute,
    ) -> Result<(), CloudError> {
        self.client.share(queue, host, route).await?;
        match Pins::of(host)?.has_peer_key() {
            true => Ok(()),
            false => peers::install(self, host, route, queue).await,
        }
    }

    /// Searches for a login that works. A slow machine can take longer than a probe may, so a
    /// search resumes where the last was cut short.
    async fn find_login(&self, host: &Host, pins: &Pins<'_>) -> Result<Login, CloudError> {
        let (mut login, mut answer) = self.try_logins(host, pins).await?;
        if let Some(user) = referral(&answer.stdout).filter(|_| host.ssh.user.is_none()) {
            login.user = user;
            answer = self.greet(host, pins, &login).await?;
        }
        answer.into_stdout().map(|_| login)
    }

    async fn try_logins(
        &self,
        host: &Host,
        pins: &Pins<'_>,
    ) -> Result<(Login, Answer), CloudError> {
        let mut logins = self.candidates(host)?;
        if let Some(resumed) = pins.last_attempt() {
            match logins.iter().position(|login| *login == resumed) {
                Some(place) => logins.rotate_left(place),
                None if host.ssh.user.is_none() => logins.insert(0, resumed),
                None => {}
            }
        }
        let first = logins.remove(0);
        let denial = match self.greet(host, pins, &first).await {
            Err(error) if error.kind == ErrorKind::Denied => error,
            answer => return Ok((first, answer?)),
        };
        for login in logins {
            if let Ok(answer) = self.greet(host, pins, &login).await {
                return Ok((login, answer));
            }
        }
        Err(denial)
    }

    /// The logins to try. There are at most three, as servers shut out a client that keeps failing.
    fn candidates(&self, host: &Host) -> Result<Vec<Login>, CloudError> {
        let first = self.likeliest_login(host)?;
        let has_hidden_keys =
            host.ssh.identity_file.is_none() && keys_of(host)?.private_key.exists();
        let own_keys = has_hidden_keys.then(|| Login { has_own_keys: true, ..first.clone() });
        let root = (host.ssh.user.is_none() && first.user != ROOT).then(|| Login::of(ROOT));
        Ok([Some(first), own_keys, root].into_iter().flatten().collect())
    }

    async fn greet(
        &self,
        host: &Host,
        pins: &Pins<'_>,
        login: &Login,
    ) -> Result<Answer, CloudError> {
        pins.note_attempt(login)?;
        self.client.run(Queue::Direct, host, &route::to(host, login)?, GREETING, b"").await
    }
}

/// The user to log in as, from cloud-init's notice. It accepts the key for root only to print that.
fn referral(output: &[u8]) -> Option<String> {
    let output = String::from_utf8_lossy(output);
    let (user, _) = output.split_once("Please login as the user \"")?.1.split_once('"')?;
    (is_ssh_name(user) && user != "NONE").then(|| user.to_owned())
}
