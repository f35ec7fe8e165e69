//! The installer, the aggregator and the other parties. The device is member 0, and they see only its messages.

use getrandom::SysRng;
use hex_literal::hex;
use veilsum_core::codec::Writer;
use veilsum_core::prf::random_key;
use veilsum_psa::beacon::{self, Pulse};
use veilsum_psa::{Aggregator, Epoch, Joiner, Party, Roster, Signer};
use veilsum_sum_firmware::{ANSWER, ENCRYPT, EPOCH, LENGTH, RELEASE, Settings};

use crate::Outcome;
use crate::device::Device;

/// A published round of drand quicknet. The clocks are set to a minute before it.
const ROUND: u64 = 1000;
const SIGNATURE: beacon::Signature =
    hex!("b44679b9a59af2ec876b1a6b1ad52ea9b1615fc3982b19576350f93447cb1125e342b73a8dd2bacbe47e4b6b63ed5e39");
/// drand's signature for round 123.
const OTHER_SIGNATURE: beacon::Signature =
    hex!("b75c69d0b72a5d906e854e808ba7e2accb1542ac355ae486d591aa9d43765482e26cd02df835d3546d23c4b13e0dfc92");

/// A bad input that the device must refuse during set-up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    ChangedOffer,
    PastRound,
    MissingEndorsement,
    WrongPulse,
}

pub(crate) struct Site {
    pub(crate) device: Device,
    aggregator: Aggregator,
    others: Vec<Party>,
    rounds: u64,
}

fn reading(position: u32, nth: u64) -> i64 {
    ((u64::from(position) * 7919 + nth * 2741 + 1) % 65_536) as i64
}

impl Site {
    pub(crate) fn set_up(image: &str, settings: Settings, parties: u32, fault: Option<Fault>) -> Outcome<Site> {
        let now = beacon::due(ROUND) - 60;
        let mut device = Device::start(image, now, |nth| reading(0, nth))?;
        let (mut keys, mut others) = (vec![<[u8; 32]>::try_from(&device.request("installer")?[..])?], Vec::new());
        for _ in 1..parties {
            let signer = Signer::new(&random_key(&mut SysRng)?);
            keys.push(signer.public_key());
            others.push((Joiner::new(EPOCH, &mut SysRng)?, signer));
        }
        let members = settings.members(&keys)?;

        let installation = [&Writer::collect(|writer| writer.put(&settings)), keys.as_flattened()].concat();
        let mut offers = vec![device.exchange(&installation, "offer")?];
        for (joiner, signer) in &others {
            offers.push(joiner.offer(&members, signer)?);
        }
        if fault == Some(Fault::ChangedOffer) {
            offers[1][20] ^= 1;
        }
        let round = if fault == Some(Fault::PastRound) { 123 } else { ROUND };
        let proposal = Roster::propose(EPOCH, round, &Vec::from_iter(offers.iter().map(Vec::as_slice)));

        let mut endorsements = vec![device.exchange(&proposal, "endorsement")?];
        // The device has now accepted the roster, and the host's own refusal must not pass for the device's.
        let roster = Roster::verify(&members, &proposal).map_err(|_| "the device signed a bad roster")?;
        for (joiner, signer) in &mut others {
            endorsements.push(joiner.endorse(&roster, signer, now).map_err(|_| "the device signed a bad roster")?);
        }
        let epoch = Epoch::draw(&roster.ratify(&endorsements)?, Some(&Pulse::verify(ROUND, &SIGNATURE)?))?;
        if fault == Some(Fault::MissingEndorsement) {
            endorsements.pop();
        }
        if device.exchange(&endorsements.concat(), "beacon")? != ROUND.to_le_bytes() {
            return Err("the device asked for another round of the beacon".into());
        }

        let signature = if fault == Some(Fault::WrongPulse) { OTHER_SIGNATURE } else { SIGNATURE };
        let mut greetings = vec![device.exchange(&signature, "greetings")?];
        for (joiner, _) in &others {
            greetings.push(joiner.greet(&epoch)?);
        }
        let (mut aggregator, mut linked) = (Aggregator::new(&epoch), Vec::new());
        aggregator.add_key(0, &device.exchange(&epoch.deliver(0, &greetings)?, "key")?)?;
        for ((joiner, _), position) in others.into_iter().zip(1..) {
            let (party, key) = joiner.link(&epoch, &epoch.deliver(position, &greetings)?)?;
            aggregator.add_key(position, &key)?;
            linked.push(party);
        }
        Ok(Site { device, aggregator, others: linked, rounds: 0 })
    }

    /// A round from which as many parties stay away as may. Its totals must be the plain sums.
    pub(crate) fn round(&mut self, label: &str) -> Outcome<()> {
        let (design, first) = (self.others[0].design(), self.rounds * LENGTH as u64);
        let vector = |position| Vec::from_iter((first..).take(LENGTH).map(|nth| reading(position, nth)));
        let (device, others) = (&mut self.device, &mut self.others[design.max_absent as usize..]);
        let mut instruct = |kind: u8, body: &[u8], path| device.exchange(&[&[kind], body].concat(), path);
        self.rounds += 1;

        let (mut tally, mut plain) = (self.aggregator.tally(label)?, vector(0));
        tally.add(0, &instruct(ENCRYPT, label.as_bytes(), "vector")?)?;
        for party in others.iter_mut() {
            let values = vector(party.position());
            tally.add(party.position(), &party.encrypt(label, &values, &mut SysRng)?)?;
            for (sum, value) in plain.iter_mut().zip(values) {
                *sum += value;
            }
        }
        if design.dropouts > 0 {
            let absent = tally.call()?;
            tally.answer(0, &instruct(ANSWER, &Writer::collect(|writer| writer.put_all(&absent)), "answer")?)?;
            for party in others.iter_mut() {
                tally.answer(party.position(), &party.answer(label, &absent)?)?;
            }
            tally.release(0, &instruct(RELEASE, &tally.mail(0)?, "release")?)?;
            for party in others.iter_mut() {
                tally.release(party.position(), &party.release(label, &tally.mail(party.position())?)?)?;
            }
        }
        if tally.finish()? == plain { Ok(()) } else { Err("the totals are not the plain sums".into()) }
    }

    /// Asks the device alone for a vector.
    pub(crate) fn ask_device(&mut self, label: &str) -> Outcome<Vec<u8>> {
        self.device.exchange(&[&[ENCRYPT], label.as_bytes()].concat(), "vector")
    }
}
