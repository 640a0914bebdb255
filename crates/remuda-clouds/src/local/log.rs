//! A local node's log, with its secrets masked.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use remuda_core::driver::{CloudError, Host, LogRange, LogSink};
use remuda_driver_kit::tail::{after_newline, start_of_last_lines};
use tokio::io::AsyncReadExt;

use super::Local;
use super::masks::Masker;
use crate::computer::directory::{LOG, cannot, if_present};
use crate::computer::refusal;

const POLL: Duration = Duration::from_millis(200);

/// The part of a log that has not been sent, with the file at its start.
struct Unsent {
    file: File,
    start: u64,
    end: u64,
    masker: Masker,
}

impl Local {
    pub(super) async fn send_log(
        &self,
        host: &Host,
        range: LogRange,
        sink: &mut dyn LogSink,
    ) -> Result<(), CloudError> {
        let mut sent = None;
        loop {
            let unsent = self.unsent(host, range, sent).await?;
            sent = Some(unsent.as_ref().map_or(0, |unsent| unsent.end));
            if let Some(unsent) = unsent.filter(|unsent| unsent.start < unsent.end)
                && unsent.send(sink).await.map_err(refusal)?.is_break()
            {
                return Ok(());
            }
            if !range.follow {
                return Ok(());
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn unsent(
        &self,
        host: &Host,
        range: LogRange,
        sent: Option<u64>,
    ) -> Result<Option<Unsent>, CloudError> {
        let (host, inherited) = (host.clone(), Arc::clone(&self.inherited));
        let opened = self.computer.in_root(move |root| {
            let (node, record) = root.node(&host.machine.id)?;
            let path = node.path.join(LOG);
            let opened = if_present(File::open(&path)).map_err(cannot("read", &path));
            let Some(mut file) = opened.map_err(refusal)? else { return Ok(None) };
            // The log's end is fixed first, so that it holds no secret that is newer than the masks.
            let (start, end) = seek_unsent(&mut file, range, sent).map_err(refusal)?;
            let masker = inherited.masker(&node, &record, &host).map_err(refusal)?;
            Ok(Some(Unsent { file, start, end, masker }))
        });
        opened.await
    }
}

fn seek_unsent(file: &mut File, range: LogRange, sent: Option<u64>) -> io::Result<(u64, u64)> {
    let length = file.metadata()?.len();
    // An unfinished line may end within a secret.
    let end = if range.follow { after_newline(file, length, 1)? } else { length };
    let start = match sent {
        None => start_of_last_lines(file, end, range.tail)?,
        Some(sent) if sent > end => 0,
        Some(sent) => sent,
    };
    Ok((file.seek(SeekFrom::Start(start))?, end))
}

impl Unsent {
    async fn send(self, sink: &mut dyn LogSink) -> io::Result<ControlFlow<()>> {
        let mut log = tokio::fs::File::from_std(self.file).take(self.end - self.start);
        let (mut masking, mut piece) = (self.masker.stream(), vec![0; 256 << 10]);
        while let length @ 1.. = log.read(&mut piece).await? {
            if sink.write(&masking.push(&piece[..length])).await.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(sink.write(&masking.finish()).await)
    }
}
