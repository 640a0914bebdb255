//! A loopback TCP relay that can hold up or cut off what a client sends, as a network can.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

pub struct Relay {
    pub port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    rule: Option<Rule>,
    caught: usize,
    sent: String,
    is_closed: bool,
}

struct Rule {
    text: String,
    /// How many sends with the text go through first.
    skips: usize,
    cuts: bool,
}

impl Relay {
    pub fn to(upstream: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), shared: Arc::default() };
        let shared = Arc::clone(&relay.shared);
        thread::spawn(move || {
            let is_open = |_: &TcpStream| !shared.state.lock().unwrap().is_closed;
            for client in listener.incoming().flatten().take_while(is_open) {
                let shared = Arc::clone(&shared);
                thread::spawn(move || shared.serve(client, upstream));
            }
        });
        relay
    }

    /// Until [`release`](Self::release), holds up each send that contains `text`. It is delivered
    /// then, even if its sender has died.
    pub fn hold(&self, text: &str) {
        self.hold_after(0, text);
    }

    /// Like [`hold`](Self::hold), but lets the first `skips` matching sends through.
    pub fn hold_after(&self, skips: usize, text: &str) {
        self.set(Some(Rule { text: text.to_owned(), skips, cuts: false }));
    }

    /// Delivers the next send that contains `text`, and hangs up on its sender.
    pub fn lose_the_answer_to(&self, text: &str) {
        self.set(Some(Rule { text: text.to_owned(), skips: 0, cuts: true }));
    }

    pub fn release(&self) {
        self.set(None);
    }

    /// How many sends have been held up or cut off.
    pub fn caught(&self) -> usize {
        self.shared.state.lock().unwrap().caught
    }

    /// How often clients have sent `text`, whether or not it was delivered.
    pub fn count(&self, text: &str) -> usize {
        self.shared.state.lock().unwrap().sent.matches(text).count()
    }

    fn set(&self, rule: Option<Rule>) {
        self.shared.state.lock().unwrap().rule = rule;
        self.shared.changed.notify_all();
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.shared.state.lock().unwrap().is_closed = true;
        self.release();
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

impl Shared {
    fn serve(&self, mut client: TcpStream, upstream: u16) -> io::Result<()> {
        let mut server = TcpStream::connect(("127.0.0.1", upstream))?;
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        let (mut answers, mut back) = (server.try_clone()?, client.try_clone()?);
        thread::spawn(move || {
            let _ = io::copy(&mut answers, &mut back);
            back.shutdown(Shutdown::Both)
        });
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = client.read(&mut buffer) {
            if self.is_cut_off(&String::from_utf8_lossy(&buffer[..length])) {
                client.shutdown(Shutdown::Both)?;
            }
            server.write_all(&buffer[..length])?;
        }
        server.shutdown(Shutdown::Write)
    }

    /// Blocks while a send is held, and returns whether its sender is to be cut off.
    fn is_cut_off(&self, sent: &str) -> bool {
        let mut state = self.state.lock().unwrap();
        state.sent.push_str(sent);
        let Some(rule) = state.rule.as_mut().filter(|rule| sent.contains(&rule.text)) else {
            return false;
        };
        if rule.skips > 0 {
            rule.skips -= 1;
            return false;
        }
        let cuts = rule.cuts;
        state.caught += 1;
        match cuts {
            true => state.rule = None,
            false => drop(self.changed.wait_while(state, |state| state.rule.is_some())),
        }
        cuts
    }
}
