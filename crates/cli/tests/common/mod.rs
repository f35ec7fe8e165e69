//! Calling the built command in a scratch folder.

use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

pub(crate) fn example(name: &str) -> String {
    format!("{}/../../examples/{name}", env!("CARGO_MANIFEST_DIR"))
}

pub(crate) struct Folder(tempfile::TempDir);

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Folder {
    pub(crate) fn new() -> Folder {
        Folder(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_veilsum"));
        command.current_dir(self.0.path()).args(arguments);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(crate) fn veilsum(&self, arguments: &[&str]) -> Ran {
        self.veilsum_fed(arguments, "")
    }

    pub(crate) fn veilsum_fed(&self, arguments: &[&str], input: &str) -> Ran {
        let mut child = self.command(arguments).spawn().unwrap();
        // A command that refuses its arguments may have ended before it is fed.
        let fed = child.stdin.take().unwrap().write_all(input.as_bytes());
        assert!(fed.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::BrokenPipe), "{fed:?}");
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { status: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    /// The output of a command that succeeded.
    #[track_caller]
    pub(crate) fn stdout(&self) -> String {
        assert_eq!(self.status, 0, "{}", self.stderr);
        self.stdout.clone()
    }

    #[track_caller]
    pub(crate) fn assert_misused(&self, cause: &str) {
        assert!(self.status == 2 && self.stderr.contains(cause), "{self:#?}");
    }

    #[track_caller]
    pub(crate) fn assert_refused(&self, cause: &str) {
        assert!(self.status == 1 && self.stderr.contains(cause) && self.stderr.contains("fix: "), "{self:#?}");
    }
}
