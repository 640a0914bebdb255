//! What a host's scripts print, and the claims in it.

use std::net::IpAddr;

use remuda_core::market::{Gpus, Money, Offer};
use remuda_driver_kit::prelude::*;
use remuda_driver_kit::ssh::lent::Folder;

/// Starts a report, so that whatever a login prints is not mistaken for it.
const START: &str = "\nremuda-host\n";
/// Login shells that cannot take a node's command lines.
const OTHER_SHELLS: [&str; 5] = ["csh", "tcsh", "fish", "nu", "xonsh"];

/// The text of a host's claim.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    /// With the name under which the host was claimed.
    pub folder: Folder,
    pub mark: Mark,
    /// The offer that the host was, by which a new ledger knows that it fits its pool.
    pub machine_type: String,
}

/// The JSON in a claim. Hosts store it, so a new field needs a default.
#[derive(Serialize, Deserialize)]
struct Facts {
    mark: Mark,
    #[serde(rename = "type")]
    machine_type: String,
}

impl Claim {
    /// The text up to the folder, which only the host knows.
    pub fn start(host: &str, mark: &Mark, machine_type: &str) -> String {
        let facts = Facts { mark: mark.clone(), machine_type: machine_type.to_owned() };
        format!("{host} {}", json!(facts).to_string().replace(' ', r"\u0020"))
    }

    /// `None` also for a folder that is not named after the mark, which must never be removed.
    fn read(text: &str) -> Option<Self> {
        let (host, rest) = text.split_once(' ')?;
        let (facts, path) = rest.split_once(' ')?;
        let folder = Folder::of(&format!("{host}:{path}")).ok().filter(|it| it.path == path)?;
        let Facts { mark, machine_type } = serde_json::from_str(facts).ok()?;
        host_name_in(path, &mark.token.to_string())?;
        Some(Self { folder, mark, machine_type: excerpt(&machine_type) })
    }
}

/// The host's own name in the path of a node's folder, if that ends in `token`.
pub fn host_name_in<'p>(path: &'p str, token: &str) -> Option<&'p str> {
    path.rsplit_once('/')?.1.strip_prefix("remuda-")?.strip_suffix(token)?.strip_suffix('-')
}

/// Lines of a keyword and its value.
#[derive(Clone, Debug)]
pub struct Report(String);

impl Report {
    /// `None` unless the script has run to its end.
    pub fn read(stdout: &str) -> Option<Self> {
        let (body, _) = stdout.split_once(START)?.1.split_once("\nend\n")?;
        Some(Self(body.to_owned()))
    }

    pub fn all<'r>(&'r self, keyword: &'r str) -> impl Iterator<Item = &'r str> {
        self.0.lines().filter_map(move |line| line.strip_prefix(keyword)?.strip_prefix(' '))
    }

    pub fn first(&self, keyword: &'static str) -> Option<&str> {
        self.all(keyword).next()
    }

    pub fn refusal(&self) -> Option<String> {
        self.first("refusal").map(|it| excerpt(it.trim_end()))
    }

    /// The login's nodes, each with its status.
    pub fn nodes(&self) -> impl Iterator<Item = (Claim, Status)> {
        let whole = self.all("node").filter_map(Claim::read).map(|it| (it, Status::Active));
        whole.chain(self.all("incomplete").filter_map(Claim::read).map(|claim| {
            let message = format!("{} is missing or incomplete", excerpt(&claim.folder.path));
            (claim, Status::Failed(CloudError::new(ErrorKind::Unknown, message)))
        }))
    }

    pub fn is_claimed(&self) -> bool {
        self.first("claimed-by").is_some()
    }

    /// Who has the host, if it is claimed.
    pub fn holder(&self) -> Option<String> {
        let (login, text) =
            self.first("claimed-by").map(|it| it.split_once(' ').unwrap_or((it, "")))?;
        Some(excerpt(&match Claim::read(text) {
            Some(claim) => format!("fleet `{}` has it, as `{login}`", claim.mark.fleet),
            None => format!("`{login}` has claimed it"),
        }))
    }

    /// Why the host cannot be a node, claimed or not.
    pub fn defect(&self) -> Option<String> {
        let lacks = Vec::from_iter(self.all("lacks")).join(", ");
        if !lacks.is_empty() {
            return Some(format!("it lacks {}; install that there", excerpt(&lacks)));
        }
        let shell = self.first("shell").filter(|it| OTHER_SHELLS.contains(it))?;
        Some(format!("its login shell is {shell}; change that to bash, zsh or sh"))
    }

    /// A resource with the host's addresses. The private one is that of its default route.
    pub fn resource(&self, claim: Claim, status: Status) -> Resource {
        let address = |keyword| self.first(keyword)?.parse::<IpAddr>().ok();
        let (reached_at, own) = (address("reached-at"), address("address"));
        // Through a tunnel, the host is reached on its loopback.
        let public = reached_at.filter(|it| !it.is_loopback()).or(own).or(reached_at);
        Resource {
            public_ip: public.map(|it| it.to_string()),
            private_ip: own.or(public).map(|it| it.to_string()),
            machine_type: Some(claim.machine_type),
            ..Resource::new(claim.folder.to_string(), Some(claim.mark), status)
        }
    }

    /// The host's hardware, under a name that all like hosts share, such as `8xH100-80gb-64cpu-503gb`.
    pub fn offer(&self) -> Offer {
        let mut offer = Offer {
            gpus: self.gpus(),
            cpus: self.first("cpus").and_then(|it| it.parse().ok()),
            memory_mib: self
                .first("memory")
                .and_then(|it| it.parse().ok())
                .map(|kib: u64| kib >> 10),
            price: Some(Money::ZERO),
            ..Offer::default()
        };
        let gpus = offer.gpus.as_ref();
        let words = [
            gpus.map(|it| {
                format!(
                    "{}x{}",
                    it.count,
                    it.model.replace(|c: char| !c.is_ascii_alphanumeric(), "")
                )
            }),
            gpus.and_then(|it| it.memory_gb).map(|gb| format!("{gb}gb")),
            Some(format!("{}cpu", offer.cpus.unwrap_or_default())),
            offer.memory_gib().map(|gib| format!("{gib}gb")),
        ];
        offer.name = Vec::from_iter(words.into_iter().flatten()).join("-");
        offer
    }

    /// The GPUs that have the most memory in all, so that a display's card does not count.
    fn gpus(&self) -> Option<Gpus> {
        let cards = self.all("gpu").filter_map(|line| line.rsplit_once(','));
        let cards: Vec<_> =
            cards.map(|(model, mib)| (model, mib.trim().parse::<u32>().ok())).collect();
        let count = |card| cards.iter().filter(|it| **it == card).count() as u32;
        let in_all =
            |card: &(_, Option<u32>)| u64::from(count(*card)) * u64::from(card.1.unwrap_or(1));
        let best = cards.iter().copied().max_by_key(in_all)?;
        Some(Gpus::recognise(&excerpt(best.0), count(best), best.1.map(u64::from)))
    }
}

#[cfg(test)]
mod tests {
    use remuda_core::{Owner, Token};

    use super::*;

    #[test]
    fn a_claim_comes_back_as_written_and_no_damage_to_a_report_panics() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let mut text = |length| {
                String::from_iter(
                    (0..length)
                        .map(|_| random.choice(Vec::from_iter("a :\"\\é-{'".chars())).unwrap()),
                )
            };
            let (fleet, dir, noise) = (text(6), text(9), text(3));
            let mark = Mark::new(Owner::from_bits(1), &fleet, Token::from_bits(random.u64(..)));
            let path = format!("/{dir}/remuda-gpu-1-{}", mark.token);
            let whole = format!(
                "welcome{START}name gpu-1\nmemory 99\ngpu A100, 40960\nnode {} {path}\nend\n",
                Claim::start("me@[::1]:22", &mark, "4cpu")
            );
            let folder = Folder { host: "me@[::1]:22".into(), path };
            let nodes = Vec::from_iter(Report::read(&whole).unwrap().nodes());
            assert_eq!(
                nodes,
                [(Claim { folder, mark, machine_type: "4cpu".into() }, Status::Active)]
            );

            let (start, end) =
                whole.split_at(whole.floor_char_boundary(random.usize(..whole.len())));
            assert!(Report::read(start).is_none());
            if let Some(damaged) = Report::read(&format!("{start}{noise}{end}")) {
                assert!(damaged.nodes().count() <= 1 && !damaged.offer().name.is_empty());
            }
        }
    }

    #[test]
    fn a_claim_that_names_another_folder_is_no_node() {
        let mark = Mark::new(Owner::from_bits(1), "f", Token::from_bits(2));
        let start = Claim::start("gpu1", &mark, "4cpu");
        for path in ["/home/me", "/", "relative", "/home/me/remuda-gpu1-000000000000"] {
            assert_eq!(Claim::read(&format!("{start} {path}")), None, "{path}");
        }
    }
}
