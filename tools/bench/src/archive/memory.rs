//! The room that an archive and its executors take.

use std::path::Path;
use std::{fs, io};

pub(super) fn folder_bytes(path: &Path) -> io::Result<u64> {
    if !path.is_dir() {
        return Ok(path.metadata()?.len());
    }
    path.read_dir()?.map(|entry| folder_bytes(&entry?.path())).sum()
}

/// The highest peak among this process's descendants that have `name` in their command. Only Linux tells.
pub(super) fn peak_megabytes(name: &str) -> Option<u64> {
    let field = |process: u64, key: &str| -> Option<u64> {
        fs::read_to_string(format!("/proc/{process}/status"))
            .ok()?
            .split_once(key)?
            .1
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    };
    let is_wanted = |&process: &u64| {
        let mut ancestors = std::iter::successors(Some(process), |&process| field(process, "PPid:"));
        ancestors.any(|ancestor| ancestor == u64::from(std::process::id()))
            && fs::read_to_string(format!("/proc/{process}/cmdline")).is_ok_and(|command| command.contains(name))
    };
    let processes = fs::read_dir("/proc").ok()?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    processes.filter(is_wanted).filter_map(|process| field(process, "VmHWM:")).max().map(|kib| kib * 1024 / 1_000_000)
}
