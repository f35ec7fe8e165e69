//! The way into an agent, from the threads that read a pipe or a broker.

use std::io::{BufRead, BufReader, Read};
use std::sync::mpsc::SyncSender;

use veilsum_common::{Cancellation, Error, Reason};
use veilsum_protocol::Amendments;

/// The longest line.
pub(super) const MAX_LINE_BYTES: usize = 1 << 16;

/// The longest message from a broker.
pub(super) const MAX_MESSAGE_BYTES: usize = 1 << 20;

/// How a broker has delivered a message.
pub struct Delivery {
    /// The id under which it waits for an acknowledgement, if it does.
    pub id: Option<u16>,
    /// Whether the broker may have delivered it before under that id.
    pub is_duplicate: bool,
    /// Whether it is the broker's copy of a topic's last message, which every new subscription gets.
    pub is_retained: bool,
    /// Called once the message is on disk.
    pub acknowledge: Box<dyn FnOnce() + Send>,
}

/// Lines that arrive together.
pub(super) struct Message {
    pub(super) source: String,
    pub(super) first_line: u64,
    /// One that is too long is cut to a byte more than its limit.
    pub(super) bytes: Vec<u8>,
    pub(super) delivery: Option<Delivery>,
}

impl Message {
    /// Its lines that are not blank, with their numbers. A broker's message may also be one object over several lines.
    pub(super) fn lines(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let is_whole = |line: &[u8]| line.trim_ascii().starts_with(b"{") && line.trim_ascii().ends_with(b"}");
        let bytes = self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes);
        let is_one = self.delivery.is_some()
            && (self.bytes.len() > MAX_MESSAGE_BYTES
                || !bytes.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"{") && is_whole(line)));
        let lines = (self.first_line..).zip(bytes.split(move |&byte| byte == b'\n' && !is_one));
        lines.filter(|(_, line)| line.len() > MAX_LINE_BYTES || !line.trim_ascii().is_empty())
    }

    /// Tells it from another message that has had the same id.
    pub(super) fn digest(&self) -> u64 {
        let hash = blake3::Hasher::new().update(self.source.as_bytes()).update(&[0]).update(&self.bytes).finalize();
        u64::from_le_bytes(hash.as_bytes().as_chunks().0[0])
    }
}

pub(super) enum Input {
    Message(Message),
    /// The broker has no session for this client, and may use any id again.
    NewSession,
    /// There is no more input, or none can be read.
    End(Result<(), Error>),
    /// What the leader has said, when it was asked for the task's amendments.
    Heard(Result<Amendments, Error>),
}

/// Hands input to an [`Agent`](super::Agent). Its calls wait while the agent is behind.
#[derive(Clone)]
pub struct Inlet {
    pub(super) sender: SyncSender<Input>,
    pub(super) stop: Cancellation,
}

veilsum_core::opaque_debug!(Delivery, Inlet);

impl Inlet {
    /// Hands over a broker's message. Errors call it by its `source`.
    pub fn deliver(&self, source: String, payload: &[u8], delivery: Delivery) {
        let bytes = payload[..payload.len().min(MAX_MESSAGE_BYTES + 1)].to_vec();
        self.send(Input::Message(Message { source, first_line: 1, bytes, delivery: Some(delivery) }));
    }

    /// Says that the broker has begun a new session, in which earlier ids mean nothing.
    pub fn begin_session(&self) {
        self.send(Input::NewSession);
    }

    /// Says that no input can be had. The agent sends what it has, and fails with `problem`.
    pub fn fail(&self, problem: Error) {
        self.send(Input::End(Err(problem)));
    }

    /// Makes the agent record what has been handed over, and return without sending any more.
    pub fn stop(&self) {
        self.stop.cancel(Error::refused(Reason::Cancelled, "the agent was told to stop"));
    }

    /// Whether it has been told to stop.
    pub fn is_stopped(&self) -> bool {
        self.stop.is_cancelled()
    }

    /// Hands over the lines of `input` as they come, until it ends or the agent is told to stop.
    pub fn read_lines(&self, source: &str, input: impl Read + Send + 'static) {
        let mut text = BufReader::with_capacity(MAX_LINE_BYTES, veilsum_tabular::text_lines(input));
        let (mut first_line, mut count, mut bytes) = (1, 0, Vec::new());
        // Lines that have left the pipe would be lost, so it stops only between reads.
        while count > 0 || !self.is_stopped() {
            match read_line(&mut text, &mut bytes) {
                Ok(true) => count += 1,
                Ok(false) => return self.send(Input::End(Ok(()))),
                Err(error) => {
                    return self
                        .fail(Error::new(format!("cannot read {source}: {error}"), "check what it is connected to"));
                }
            }
            if !text.buffer().contains(&b'\n') {
                let bytes = std::mem::take(&mut bytes);
                self.send(Input::Message(Message { source: source.to_owned(), first_line, bytes, delivery: None }));
                first_line += std::mem::take(&mut count);
            }
        }
    }

    /// Once the agent has returned, nothing is acknowledged, so a broker keeps what is sent here.
    pub(super) fn send(&self, input: Input) {
        _ = self.sender.send(input);
    }
}

/// Adds a line and its end to `bytes`. Returns false at the end of `text`.
fn read_line(text: &mut impl BufRead, bytes: &mut Vec<u8>) -> std::io::Result<bool> {
    let read = text.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', bytes)?;
    if read > 0 && bytes.last() != Some(&b'\n') {
        text.skip_until(b'\n')?;
        bytes.push(b'\n');
    }
    Ok(read > 0)
}
