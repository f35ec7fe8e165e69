//! `oprf deal`, `oprf refill`, and the commands that admit clients.

use std::path::Path;

use veilsum_common::Error;
use veilsum_common::text::{counted, quote};
use veilsum_oprf::Committee;
use veilsum_party::{Address, file};
use veilsum_pseudonym::folder::{ClientCard, ClientFolder, DealerFolder, INCOMING, RefillRequest, ServerFolder};

use super::arguments::{Backend, Deal, Material};
use crate::output::shell_word;
use crate::progress::Bar;
use crate::{Outcome, say, tell};

const FIRST_PORT: u16 = 7711;

pub(super) fn deal(arguments: &Deal) -> Outcome {
    let (committee, dir) = (arguments.size.committee()?, &arguments.dir);
    let (order, amount) = order(committee, &arguments.material)?;
    let folder = DealerFolder::deploy(dir, committee.threshold(), &addresses(arguments)?, arguments.per_day)?;
    fill(&folder, dir, &order)?;
    let serve = |number: u8| format!("  veilsum oprf serve {} &\n", shell_word(dir.join(format!("server-{number}"))));
    let backend = if arguments.material.backend == Backend::Lwe { " --backend lwe" } else { "" };
    say(&format!(
        "Made the folders of the dealer, {} servers and a client, with {amount}. Next:\n{}  \
         veilsum pseudonymize {} FILE --column NAME{backend}",
        committee.servers(),
        (1..=committee.servers()).map(serve).collect::<String>(),
        shell_word(dir.join("client")),
    ))?;
    let dealer = shell_word(dir.join("dealer"));
    tell(
        "note",
        &format!("{dealer} holds the key: whoever has it can compute any pseudonym. Keep it offline, and safe"),
    );
    Ok(())
}

fn addresses(arguments: &Deal) -> Result<Vec<Address>, Error> {
    let servers = arguments.size.servers;
    match arguments.address.len() {
        0 => (FIRST_PORT..).take(servers.into()).map(|port| format!("127.0.0.1:{port}").parse()).collect(),
        given if given == usize::from(servers) => Ok(arguments.address.clone()),
        given => Err(Error::new(
            format!("there are {servers} servers, and --address is given {}", counted(given as u64, "time")),
            "give it once for each server, or not at all",
        )),
    }
}

pub(super) fn refill(folder: &DealerFolder, dir: &Path, material: &Material) -> Outcome {
    let (order, amount) = order(folder.committee(), material)?;
    fill(folder, dir, &order)?;
    let place = shell_word(dir.join("server-N").join(INCOMING));
    let advice = match ServerFolder::is_at(&dir.join("server-1")) {
        true => "Each server takes its files in from there.",
        false => "Move each server's files into the folder `incoming` of that server, and keep no copy.",
    };
    Ok(say(&format!("Wrote {amount} to {place}.\n{advice}"))?)
}

/// The order, and how much it is in words.
fn order(committee: Committee, material: &Material) -> Result<(RefillRequest, String), Error> {
    let count = material.count.unwrap_or(if material.backend == Backend::Lwe { 100 } else { 10_000 });
    let (quorums, whom) = match super::quorum(committee, &material.quorum)? {
        Some(quorum) => (vec![quorum], format!("the servers {quorum}")),
        None => (committee.quorums().collect(), format!("any {} servers", committee.threshold())),
    };
    let order = RefillRequest::new(material.backend.into(), quorums, count)?;
    let megabytes = order.bytes().div_ceil(1_000_000);
    Ok((order, format!("material for {} by {whom} ({megabytes} MB)", counted(count.into(), "pseudonym"))))
}

fn fill(folder: &DealerFolder, dir: &Path, order: &RefillRequest) -> Result<(), Error> {
    let bar = Bar::new();
    folder.refill(dir, order, &bar)
}

pub(super) fn client(committee: &Path, dir: &Path, name: &str) -> Outcome {
    let card = ClientFolder::create(dir, committee, name)?;
    Ok(say(&format!(
        "Give {} to each server's operator, and no other file. Its fingerprint is {}.\n\
         Each then runs: veilsum oprf trust SERVER card.toml --per-day N",
        shell_word(dir.join(file::CARD)),
        card.fingerprint()
    ))?)
}

pub(super) fn trust(folder: &ServerFolder, card: &Path, per_day: u32) -> Outcome {
    let card = ClientCard::read(card)?;
    folder.trust(&card, per_day)?;
    let (name, limit) = (quote(&card.name), counted(per_day.into(), "pseudonym"));
    Ok(say(&format!("{name} may have {limit} a day from this server. Its fingerprint is {}.", card.fingerprint()))?)
}

pub(super) fn revoke(folder: &ServerFolder, name: &str) -> Outcome {
    folder.revoke(name)?;
    Ok(say(&format!("This server no longer answers {}. Each of the others decides for itself.", quote(name)))?)
}
