//! A file behind a secret policy.

use std::path::PathBuf;

use clap::Subcommand;
use getrandom::SysRng;
use veilsum_hss::vault::{Lock, Release, Vault};
use veilsum_rules::{self as files, ServerFolder, problem};

use super::secrets::{Given, check_standard_input};
use super::{Hiding, Try, spend};
use crate::output::shell_word;
use crate::{Outcome, say};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Encrypt a file, and hide its policy and key in a lock for each server
    #[command(
        after_help = "Example:\n  veilsum hss vault seal keys/secret.key minutes.txt --catalog catalog.toml \\\n    \
                            --formula @policy.txt --dir sealed"
    )]
    Seal {
        #[command(flatten)]
        hiding: Hiding,
        /// The file, of up to 1 GiB
        file: PathBuf,
        /// The attributes and their values, as `hss catalog` prints them
        #[arg(long, value_name = "FILE")]
        catalog: PathBuf,
        /// The size that the formula is padded to, which the servers see
        #[arg(long, value_name = "N", default_value_t = 2)]
        clauses: usize,
    },
    /// Compute one server's answer to someone whose attributes it has checked
    #[command(after_help = "Example:\n  veilsum hss vault release keys/leader sealed/leader.lock \\\n    \
                            --attribute team=legal --attribute level=2 --attribute auditor=no --out leader.release")]
    Release {
        /// The server's folder
        #[arg(value_name = "FOLDER")]
        server: PathBuf,
        /// This server's lock on the vault
        lock: PathBuf,
        /// Once for each attribute in the catalog; or @FILE, or - for standard input, with one on each line
        #[arg(long, required = true, value_name = "NAME=VALUE")]
        #[arg(value_parser = |argument: &str| Given::list(argument, parse_attribute))]
        attribute: Vec<Given<Vec<(String, String)>>>,
        #[command(flatten)]
        terms: Try,
        /// Where to write the release
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
    /// Decrypt a vault with both servers' releases; fails if the policy denies access
    #[command(
        after_help = "Example:\n  veilsum hss vault open sealed/file.vault leader.release helper.release --out minutes.txt"
    )]
    Open {
        /// The vault
        vault: PathBuf,
        /// One server's release
        one: PathBuf,
        /// The other's
        other: PathBuf,
        /// A new file for the contents
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
}

fn parse_attribute(text: &str) -> Result<Vec<(String, String)>, &'static str> {
    text.split_once('=').map(|(name, value)| vec![(name.into(), value.into())]).ok_or("write it as NAME=VALUE")
}

pub(super) fn run(command: &Command) -> Outcome {
    match command {
        Command::Seal { hiding, file, catalog, clauses } => {
            let ((key, policy), catalog) = (hiding.read(Some(catalog))?, files::read_catalog(catalog)?);
            let sealed = files::read(file, |contents| {
                Ok(Vault::seal(&key, &catalog, &policy, *clauses, contents, &mut SysRng))
            })?;
            let (vault, locks) = sealed.map_err(problem)?;
            let [leaders, helpers] = locks.map(|lock| lock.encode());
            let parts = [
                ("leader.lock", &leaders.expose()[..]),
                ("helper.lock", helpers.expose()),
                ("file.vault", &vault.encode()),
            ];
            files::write_folder(&hiding.dir, &parts)?;
            let [leaders, helpers, vault] = parts.map(|(name, _)| shell_word(hiding.dir.join(name)));
            Ok(say(&format!(
                "Give {leaders} to the leader alone, and {helpers} to the helper alone. Anyone may have {vault}."
            ))?)
        }
        Command::Release { server, lock, attribute, terms, out } => {
            let server = ServerFolder::open(server)?;
            server.make_way(out, |bytes| Ok(Release::decode(bytes)?.role()))?;
            let lock = files::read(lock, |bytes| Lock::decode(server.key().public(), bytes))?;
            check_standard_input(attribute.iter().map(Given::file))?;
            let given = Given::gather(attribute, parse_attribute)?;
            let attributes: Vec<(&str, &str)> = given.iter().map(|(name, value)| (&name[..], &value[..])).collect();
            let release = spend(&server, |ledger| lock.release(server.key(), &attributes, &terms.job(), ledger))?;
            Ok(files::write_new(out, &release.encode())?)
        }
        Command::Open { vault, one, other, out } => {
            let (one, other) = (files::read(one, Release::decode)?, files::read(other, Release::decode)?);
            let contents = files::read(vault, Vault::decode)?.open(&one, &other).map_err(problem)?;
            Ok(files::write_new(out, contents.expose())?)
        }
    }
}
