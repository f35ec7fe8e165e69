//! An executor in a process of its own, such as `python -m veilsum.spark`, which stays up between queries.
//!
//! A *frame* is a `u32` length and so many bytes. A request is a `u32` count and so many frames: the order, and the parts. A
//! reply is a frame with 0 and the result, or with 1 and the encoded error. The process ends when its input does.
//! This framing never changes; the values inside it have versions.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use veilsum_common::Error;
use veilsum_core::codec::Decode;

use super::fault::{ExecutorFault, private};

const SEE_LOG: &str = "have its operator see the server's log, and [archive] in its settings.toml";

/// How soon a cancellation is noticed.
const POLL: Duration = Duration::from_millis(50);

/// Works out a server's share of a query's archived rounds, somewhere else.
pub trait Executor: Send + Sync {
    /// Evaluates `order` on each of `parts` once, and adds up the results. The server checks that it did.
    fn run(&self, order: &[u8], parts: &[Vec<u8>]) -> Result<Vec<u8>, Error>;

    /// Like [`Executor::run`], but may stop and fail once `is_cancelled`. By default it runs to the end.
    fn run_until(&self, order: &[u8], parts: &[Vec<u8>], _is_cancelled: &dyn Fn() -> bool) -> Result<Vec<u8>, Error> {
        self.run(order, parts)
    }
}

/// Starts its process when it needs one, and again after that has failed.
#[derive(Debug)]
pub struct Driver {
    state: Mutex<(Command, Option<Process>)>,
    timeout: Duration,
    log: fn(&str),
}

#[derive(Debug)]
struct Process {
    child: Child,
    pipes: (ChildStdin, ChildStdout),
}

impl Driver {
    /// A query may take up to `timeout`. `log` gets each line of the process's standard error.
    pub fn new(mut command: Command, timeout: Duration, log: fn(&str)) -> Driver {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Driver { state: Mutex::new((command, None)), timeout, log }
    }

    /// Starts the process now, so that the first query does not wait for it.
    pub fn start(&self) -> Result<(), Error> {
        let (command, process) = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        self.running(command, process.take()).map(|running| *process = Some(running))
    }

    fn running(&self, command: &mut Command, known: Option<Process>) -> Result<Process, Error> {
        let alive = known.and_then(|mut process| matches!(process.child.try_wait(), Ok(None)).then_some(process));
        alive
            .map_or_else(|| self.spawn(command), Ok)
            .map_err(|error| private("the executor cannot start", error, SEE_LOG))
    }

    fn spawn(&self, command: &mut Command) -> io::Result<Process> {
        let (mut child, log) = (command.spawn()?, self.log);
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let (pipes, errors) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let lines = BufReader::new(errors).split(b'\n').map_while(Result::ok);
        thread::Builder::new().spawn(move || lines.for_each(|line| log(&String::from_utf8_lossy(&line))))?;
        Ok(Process { child, pipes })
    }
}

impl Executor for Driver {
    fn run(&self, order: &[u8], parts: &[Vec<u8>]) -> Result<Vec<u8>, Error> {
        self.run_until(order, parts, &|| false)
    }

    /// A cancellation kills the process, whose jobs end with it.
    fn run_until(&self, order: &[u8], parts: &[Vec<u8>], is_cancelled: &dyn Fn() -> bool) -> Result<Vec<u8>, Error> {
        let (command, kept) = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let Process { mut child, mut pipes } = self.running(command, kept.take())?;
        let frames: Vec<Vec<u8>> = [order.to_vec()].into_iter().chain(parts.iter().cloned()).collect();
        // Pipes have no timeout, and the process's own children could hold them open after it is killed.
        let (sender, receiver) = mpsc::channel();
        let _ = thread::Builder::new()
            .spawn(move || sender.send(exchange(&mut pipes, &frames).map(|reply| (reply, pipes))));
        let start = Instant::now();
        let failure = loop {
            match receiver.recv_timeout(POLL) {
                Ok(Ok((reply, pipes))) => {
                    *kept = Some(Process { child, pipes });
                    return read_reply(&reply);
                }
                Ok(Err(_)) | Err(RecvTimeoutError::Disconnected) => break "ended without an answer".to_owned(),
                Err(_) if is_cancelled() => break "was stopped".to_owned(),
                Err(_) if start.elapsed() >= self.timeout => {
                    break format!("did not answer within {} s", self.timeout.as_secs());
                }
                Err(_) => {}
            }
        };
        let _ = child.kill().and_then(|()| child.wait());
        Err(Error::storage(format_args!("the archive's executor {failure}"), SEE_LOG))
    }
}

fn exchange((input, output): &mut (ChildStdin, ChildStdout), frames: &[Vec<u8>]) -> io::Result<Vec<u8>> {
    let length = |len: usize| u32::try_from(len).map(u32::to_le_bytes).map_err(io::Error::other);
    let mut input = BufWriter::new(input);
    input.write_all(&length(frames.len())?)?;
    for frame in frames {
        input.write_all(&length(frame.len())?)?;
        input.write_all(frame)?;
    }
    input.flush()?;
    let (mut len, mut reply) = ([0; 4], Vec::new());
    output.read_exact(&mut len)?;
    let len = u64::from(u32::from_le_bytes(len));
    if output.take(len).read_to_end(&mut reply)? as u64 == len {
        Ok(reply)
    } else {
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}

fn read_reply(reply: &[u8]) -> Result<Vec<u8>, Error> {
    match reply {
        [0, result @ ..] => Ok(result.to_vec()),
        [1, fault @ ..] => Err(match ExecutorFault::decode(fault) {
            Ok(fault) => fault.into(),
            Err(_) => private("the archive's executor failed", String::from_utf8_lossy(fault), SEE_LOG),
        }),
        _ => {
            Err(Error::storage("the executor's reply is of an unknown kind", "give it the server's version of veilsum"))
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn driver(script: &str, timeout: Duration) -> Driver {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        Driver::new(command, timeout, |_| {})
    }

    #[test]
    fn a_cancellation_ends_the_process() {
        let hanging = driver("cat >/dev/null", Duration::MAX);
        hanging.start().unwrap();
        let pid = hanging.state.lock().unwrap().1.as_ref().unwrap().child.id();
        assert!(hanging.run_until(b"o", &[], &|| true).unwrap_err().cause().contains("was stopped"));
        assert!(!Command::new("sh").args(["-c", &format!("kill -0 {pid}")]).output().unwrap().status.success());
    }

    #[test]
    fn a_process_that_fails_ends_or_hangs_gives_an_error_each_time() {
        let (long, read) = (Duration::from_secs(600), "head -c 9 >/dev/null");
        let answering = driver(&format!(r"{read}; printf '\3\0\0\0\0ok'; {read}; printf '\3\0\0\0\1no'; cat"), long);
        assert_eq!(answering.run(b"o", &[]).unwrap(), b"ok");
        let failed = answering.run(b"o", &[]).unwrap_err();
        assert_eq!(failed.cause(), "the archive's executor failed: no");
        assert_eq!(failed.into_refusal().cause(), "the archive's executor failed");
        let cut_short = driver(&format!(r"{read}; printf '\3\0\0\0\0o'"), long);
        for (driver, cause) in
            [(cut_short, "ended without"), (driver("cat >/dev/null", Duration::ZERO), "did not answer")]
        {
            for _ in 0..2 {
                assert!(driver.run(b"o", &[]).unwrap_err().cause().contains(cause));
            }
        }
    }
}
