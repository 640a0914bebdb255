//! `remuda serve`, and a client for it that shares no code with it.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;

use crate::user::{Ran, Running, User};

pub const TOKEN: &str = "hush-token-of-the-operator";
/// Only there to turn a hang into a failure.
const LIMIT: Duration = Duration::from_secs(200);

/// The real binary on a port of its own. Dropping its [`User`] ends it.
pub struct Served {
    pub process: Running,
    pub client: Client,
}

impl Served {
    /// Its client has [`TOKEN`], which is for `user` to set or not.
    pub fn start(user: &User, flags: &str) -> Self {
        let args = ["serve", "--listen", "127.0.0.1:0"].into_iter().chain(flags.split_whitespace());
        let process = user.start(&args.collect::<Vec<_>>());
        process.wait_for("Listening on ");
        let said = process.said();
        let url = said.split("Listening on ").nth(1).and_then(|rest| rest.lines().next()).unwrap();
        let address = url.split_once("://").unwrap().1.to_owned();
        Self { process, client: Client { address, token: Some(TOKEN.to_owned()) } }
    }

    pub fn stop(self) -> Ran {
        self.process.signal(Signal::TERM);
        self.process.finish()
    }
}

#[derive(Clone)]
pub struct Client {
    /// As `IP:PORT`.
    pub address: String,
    pub token: Option<String>,
}

impl Client {
    #[must_use]
    pub fn bearing(&self, token: Option<&str>) -> Self {
        Self { address: self.address.clone(), token: token.map(Into::into) }
    }

    /// Sends the head of a request such as `GET /v1/fleets`. In HTTP/1.0, a reply has no chunks.
    pub fn begin(&self, line: &str, headers: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(LIMIT)).unwrap();
        let token = self.token.iter().map(|token| format!("authorization: Bearer {token}\r\n"));
        let head = format!("{line} HTTP/1.0\r\n{}{headers}\r\n", token.collect::<String>());
        stream.write_all(head.as_bytes()).unwrap();
        stream
    }

    pub fn send(&self, line: &str, body: impl AsRef<[u8]>) -> Answer {
        let mut stream = self.begin(line, &format!("content-length: {}\r\n", body.as_ref().len()));
        // A refusal may come before the body is wanted.
        let _ = stream.write_all(body.as_ref());
        Answer::read(stream)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.send(&format!("GET {path}"), "").is(200).json()
    }

    /// The items under `key` of every page. `path` must have a query.
    pub fn all(&self, path: &str, key: &str) -> Vec<Value> {
        let (mut items, mut after) = (Vec::new(), String::new());
        loop {
            let page = self.get(&format!("{path}{after}"));
            items.extend(page[key].as_array().unwrap().iter().cloned());
            let Some(next) = page["next"].as_str() else { return items };
            after = format!("&after={next}");
        }
    }

    /// Makes a request that answers 202, and returns its operation once that has finished.
    #[track_caller]
    pub fn apply(&self, line: &str, body: impl AsRef<[u8]>) -> Value {
        self.outcome_of(&self.send(line, body).is(202))
    }

    pub fn outcome_of(&self, accepted: &Answer) -> Value {
        let path = format!("{}?wait=60", accepted.headers["location"]);
        let mut looks = (0..4).map(|_| self.get(&path));
        looks.find(|operation| !operation["outcome"].is_null()).expect("the operation finishes")
    }
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Answer {
    pub fn read(stream: impl Read) -> Self {
        let mut reader = BufReader::new(stream);
        let mut lines = reader.by_ref().lines().map(Result::unwrap);
        let status = lines.next().expect("a reply").split(' ').nth(1).unwrap().parse().unwrap();
        let header =
            |line: String| line.split_once(": ").map(|(k, v)| (k.to_lowercase(), v.to_owned()));
        let headers = lines.map_while(header).collect();
        let mut body = Vec::new();
        // A server that has left some of the request unread ends with a reset.
        let _ = reader.read_to_end(&mut body);
        Self { status, headers, body: String::from_utf8_lossy(&body).into_owned() }
    }

    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{self:?}");
        self
    }

    /// Checks that it is a well-formed problem with this status, and these words in it.
    #[track_caller]
    pub fn refuses(self, status: u16, words: &str) -> Value {
        assert_eq!(
            (self.status, &*self.headers["content-type"]),
            (status, "application/problem+json"),
            "{self:?}"
        );
        let problem = self.json();
        let text =
            ["detail", "hint"].map(|key| problem[key].as_str().unwrap_or_default()).join("; ");
        assert!(problem["status"] == status && text.contains(words), "no {words:?} in {problem}");
        problem
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}
