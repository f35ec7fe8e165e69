//! The party's life, from a reset. It keeps its keys in RAM alone, so no reset can bring back a spent label's masks.

use alloc::string::String;
use alloc::vec::Vec;
use core::convert::Infallible;

use veilsum_core::Secret;
use veilsum_core::codec::DecodeError;
use veilsum_core::prf::random_key;
use veilsum_psa::beacon::Pulse;
use veilsum_psa::{Epoch, Error, Joiner, Members, Party, Roster, Signer};

use crate::board::{self, Entropy, post};
use crate::{ANSWER, ENCRYPT, EPOCH, LENGTH, RELEASE, Settings};

pub(crate) fn run() -> Result<Infallible, Error> {
    let signer = Signer::new(&random_key(&mut Entropy).map_err(|_| Error::Randomness)?);
    let (party, key) = join(install(&signer)?, &signer)?;
    serve(party, post(c"key", &key))
}

/// Nothing authenticates the reply, and whoever forges it chooses the other members. A real board needs a trusted link
/// to its installer, or the installer's signature.
fn install(signer: &Signer) -> Result<Members, Error> {
    let reply = post(c"installer", &signer.public_key());
    let (settings, keys) = Settings::split(&reply).ok_or(DecodeError::Invalid("settings"))?;
    settings.members(arrays(keys)?)
}

fn join(members: Members, signer: &Signer) -> Result<(Party, Vec<u8>), Error> {
    let mut joiner = Joiner::new(EPOCH, &mut Entropy)?;
    let roster = Roster::verify(&members, &post(c"offer", &joiner.offer(&members, signer)?))?;
    let own = joiner.endorse(&roster, signer, board::now())?;
    // All endorsements have one size.
    let ratified = roster.ratify(&Vec::from_iter(post(c"endorsement", &own).chunks(own.len())))?;

    let round = roster.beacon_round();
    let signature = post(c"beacon", &round.to_le_bytes()).try_into().map_err(|_| Error::Beacon(round))?;
    let epoch = Epoch::draw(&ratified, Some(&Pulse::verify(round, &signature)?))?;
    let greetings = post(c"greetings", &joiner.greet(&epoch)?);
    joiner.link(&epoch, &greetings)
}

fn serve(mut party: Party, mut instruction: Vec<u8>) -> Result<Infallible, Error> {
    let (mut label, mut taken) = (String::new(), 0..);
    loop {
        instruction = match instruction.split_first() {
            Some((&ENCRYPT, text)) => {
                label = str::from_utf8(text).map_err(|_| DecodeError::Invalid("label"))?.into();
                let readings = Secret::new(Vec::from_iter(taken.by_ref().take(LENGTH).map(board::reading)));
                post(c"vector", &party.encrypt(&label, readings.expose(), &mut Entropy)?)
            }
            Some((&ANSWER, absent)) => {
                let absent = Vec::from_iter(arrays(absent)?.iter().copied().map(u32::from_le_bytes));
                post(c"answer", &party.answer(&label, &absent)?)
            }
            Some((&RELEASE, mail)) => post(c"release", &party.release(&label, mail)?),
            _ => return Err(DecodeError::Invalid("instruction").into()),
        };
    }
}

fn arrays<const N: usize>(bytes: &[u8]) -> Result<&[[u8; N]], DecodeError> {
    match bytes.as_chunks() {
        (arrays, []) => Ok(arrays),
        _ => Err(DecodeError::Truncated),
    }
}
