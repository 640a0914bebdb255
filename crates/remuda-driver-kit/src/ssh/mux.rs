//! Sessions on a master, opened through its socket as OpenSSH's `PROTOCOL.mux` describes.
//!
//! An `ssh` process would do the same, but takes longer to start than a short command to run. The
//! crate `openssh-mux-client` sends no variables, and hangs up before the last output is written.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::path::Path;

use remuda_core::Environment;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UnixStream;

const HELLO: u32 = 0x0000_0001;
const VERSION: u32 = 4;
const NEW_SESSION: u32 = 0x1000_0002;
const EXIT_MESSAGE: u32 = 0x8000_0004;
const SESSION_OPENED: u32 = 0x8000_0006;
const NO_ESCAPE_CHARACTER: u32 = u32::MAX;

/// What a session runs.
pub enum Request<'a> {
    /// A line for the login shell. Of the variables, the master passes on those in its `SendEnv`.
    Command(&'a str, &'a Environment),
    Subsystem(&'a str),
}

/// An open session. The master closes it when this is dropped.
pub struct Session(UnixStream);

impl Session {
    /// Hands `stdio` to the master, and waits for the server's answer. `None` if that is a refusal.
    pub async fn open(
        socket: &Path,
        request: Request<'_>,
        stdio: [BorrowedFd<'_>; 3],
    ) -> io::Result<Option<Self>> {
        let mut session = Self(UnixStream::connect(socket).await?);
        let packets = [string(&words(&[HELLO, VERSION])), string(&request.encode())];
        session.0.write_all(&packets.concat()).await?;
        for descriptor in stdio {
            session.send(descriptor).await?;
        }
        let (_hello, answer) = (session.receive().await?, session.receive().await?);
        Ok((answer.first() == Some(&SESSION_OPENED)).then_some(session))
    }

    /// The command's exit status. `None` if it had none, as when the connection was lost.
    pub async fn wait(mut self) -> Option<u8> {
        let mut status = None;
        // The status can overtake the output. The master hangs up once it has written all of that.
        while let Ok(packet) = self.receive().await {
            if let [EXIT_MESSAGE, _session, code] = packet[..] {
                status = u8::try_from(code).ok();
            }
        }
        status
    }

    async fn send(&self, descriptor: BorrowedFd<'_>) -> io::Result<()> {
        let send = || {
            let descriptors = [descriptor];
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = SendAncillaryBuffer::new(&mut space);
            control.push(SendAncillaryMessage::ScmRights(&descriptors));
            Ok(sendmsg(&self.0, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?)
        };
        self.0.async_io(Interest::WRITABLE, send).await.map(drop)
    }

    /// The next packet, as words. No packet that we read has a string before a word.
    async fn receive(&mut self) -> io::Result<Vec<u32>> {
        let (length, mut bytes) = (self.0.read_u32().await?, Vec::new());
        (&mut self.0).take(length.into()).read_to_end(&mut bytes).await?;
        Ok(bytes.as_chunks().0.iter().copied().map(u32::from_be_bytes).collect())
    }
}

impl Request<'_> {
    fn encode(&self) -> Vec<u8> {
        let (text, environment) = match self {
            Self::Command(line, environment) => (line, Some(environment)),
            Self::Subsystem(name) => (name, None),
        };
        let (id, tty, x11, agent) = (0, 0, 0, 0);
        let is_subsystem = matches!(self, Self::Subsystem(_)).into();
        let (reserved, terminal_type) = (string(b""), string(b""));
        let mut fields = vec![
            words(&[NEW_SESSION, id]),
            reserved,
            words(&[tty, x11, agent, is_subsystem, NO_ESCAPE_CHARACTER]),
            terminal_type,
            string(text.as_bytes()),
        ];
        let variables = environment.into_iter().flat_map(|it| it.vars());
        fields.extend(variables.map(|(name, value)| string(format!("{name}={value}").as_bytes())));
        fields.concat()
    }
}

fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_be_bytes()).collect()
}

/// Bytes after their length, which is also how a packet is framed.
fn string(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}
