//! `profile` and `voucher`, for those who make devices that encrypt for themselves.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use veilsum_client::stream_id;
use veilsum_common::Error;
use veilsum_common::text::quote;
use veilsum_folder::{Folder, Issuer, Party};

use super::arguments::duration;
use crate::{Outcome, say};

#[derive(Args)]
pub(crate) struct Profile {
    /// A gateway's folder, which trusts both servers' cards
    folder: PathBuf,
    /// The file to write, which is public
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// The leader's name with a public certificate, for browsers; by default the address and certificate on its card
    #[arg(long, value_name = "URL")]
    leader: Option<String>,
}

#[derive(Args)]
pub(crate) struct Voucher {
    /// The gateway's folder, such as trial/devices
    folder: PathBuf,
    /// The id that the device will have, which both servers see; for a composite one, give this for each part
    #[arg(long, value_name = "ID", required = true)]
    stream: Vec<String>,
    /// The device's public key, in hexadecimal
    #[arg(long, value_name = "PUBLIC_KEY")]
    key: String,
    /// How long the device has to enrol
    #[arg(long, value_name = "LENGTH", default_value = "1d", value_parser = duration)]
    valid_for: Duration,
}

pub(super) fn profile(Profile { folder, out, leader }: &Profile) -> Outcome {
    let folder = Folder::open(folder)?;
    std::fs::write(out, folder.profile(leader.as_deref())?).map_err(|error| {
        Error::new(format!("cannot write {}: {error}", out.display()), "check that its folder exists and is writable")
    })?;
    for role in Party::ALL.into_iter().filter_map(Party::role) {
        say(&format!("the {role}'s card has the fingerprint {}", folder.server(role)?.0.fingerprint()))?;
    }
    for gauge in folder.task().schema().quantities.iter().filter(|quantity| quantity.filler().is_none()) {
        let name = quote(&gauge.name);
        say(&format!(
            "the servers see which rounds have a value of {name}, as it is no sum or count that starts at 0"
        ))?;
    }
    Ok(say(&format!("wrote {}; build it into the app or the firmware", out.display()))?)
}

pub(super) fn voucher(Voucher { folder, stream, key, valid_for }: &Voucher) -> Outcome {
    let folder = Folder::open(folder)?;
    Ok(say(&Issuer::open(&folder)?.voucher(&stream_id(folder.task(), stream)?, key, *valid_for)?)?)
}
