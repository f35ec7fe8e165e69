//! Each call's arguments and results. An empty argument stands for one that is left out.

use std::str::FromStr;

use chacha20::ChaCha20Rng;
use rand_core::SeedableRng;
use veilsum_core::Secret;
use veilsum_core::codec::{Decode, Kind};
use veilsum_device::reporter::{Error, Fault, Options, Phase, Reason, Reporter, Status, Step};
use veilsum_wire::Batch;

type Bytes = Secret<Vec<u8>>;

macro_rules! texts {
    ($($value:expr),*) => { vec![$(Secret::new($value.to_string().into_bytes())),*] };
}

/// What a call gives whose arguments are not as this module reads them.
const MALFORMED: Reason = Reason::Malformed;

struct Arguments<'a>(std::slice::Iter<'a, Bytes>);

impl<'a> Arguments<'a> {
    fn bytes(&mut self) -> Result<&'a [u8], Error> {
        Ok(self.0.next().ok_or(MALFORMED)?.expose())
    }

    fn text(&mut self) -> Result<&'a str, Error> {
        str::from_utf8(self.bytes()?).map_err(|_| MALFORMED.into())
    }

    fn optional<T: FromStr>(&mut self) -> Result<Option<T>, Error> {
        Some(self.text()?).filter(|text| !text.is_empty()).map(T::from_str).transpose().map_err(|_| MALFORMED.into())
    }

    fn value<T: FromStr>(&mut self) -> Result<T, Error> {
        self.optional()?.ok_or(MALFORMED.into())
    }

    /// The host brings a fresh seed to each call, so a copy of the instance's memory predicts nothing.
    fn rng(&mut self) -> Result<ChaCha20Rng, Error> {
        Ok(ChaCha20Rng::from_seed(self.bytes()?.try_into().map_err(|_| Fault::Randomness)?))
    }

    /// All the remaining arguments, as names and values.
    fn fields(&mut self) -> Result<Vec<(&'a str, &'a str)>, Error> {
        (0..self.0.len() / 2).map(|_| Ok((self.text()?, self.text()?))).collect()
    }
}

/// Gives `ok` and the call's results, or `refused` and the fault.
pub(crate) fn run(device: &mut Option<Reporter>, arguments: &[Bytes]) -> Vec<Bytes> {
    let (verdict, results) = match dispatch(device, &mut Arguments(arguments.iter())) {
        Ok(results) => ("ok", results),
        Err(error) => ("refused", describe(error)),
    };
    texts![verdict].into_iter().chain(results).collect()
}

fn dispatch(device: &mut Option<Reporter>, given: &mut Arguments<'_>) -> Result<Vec<Bytes>, Error> {
    match given.text()? {
        "leader" => Reporter::leader(given.bytes()?).map(|(url, certificate)| texts![url, certificate]),
        "open" => {
            *device = Some(open(given)?);
            Ok(Vec::new())
        }
        name => operate(device.as_mut().ok_or(MALFORMED)?, name, given),
    }
}

fn open(given: &mut Arguments<'_>) -> Result<Reporter, Error> {
    let (profile, is_stored, state) = (given.bytes()?, given.value::<bool>()?, given.bytes()?);
    let mut options = Options::default();
    options.is_scheduled = given.optional()?.unwrap_or(options.is_scheduled);
    for limit in [&mut options.rounds_per_upload, &mut options.kept_rounds, &mut options.capacity] {
        *limit = given.optional()?.unwrap_or(*limit);
    }
    Reporter::open(profile, is_stored.then_some(state), options)
}

fn operate(device: &mut Reporter, name: &str, given: &mut Arguments<'_>) -> Result<Vec<Bytes>, Error> {
    match name {
        "reload" => device.reload(given.bytes()?)?,
        "enrol" | "rejoin" => {
            let (now, mut rng, since, consent) = (given.value()?, given.rng()?, given.optional()?, given.text()?);
            let join = if name == "enrol" { Reporter::enrol } else { Reporter::rejoin };
            join(device, &given.fields()?, consent, since, now, &mut rng)?;
        }
        "public-key" => return Ok(vec![Secret::new(device.public_key()?.to_vec())]),
        "take-voucher" => device.take_voucher(given.text()?)?,
        "record" => {
            let (now, time) = (given.value()?, given.optional()?);
            let recorded = device.record(&given.fields()?, time, now)?;
            return Ok(texts![recorded.is_rounded, recorded.is_clamped, recorded.is_left_out]);
        }
        "withdraw" => {
            let (now, from) = (given.value()?, given.optional()?);
            device.withdraw(from, now)?;
        }
        "erase" => device.erase(),
        "flush" => device.flush(),
        "poll" => return Ok(step(device.poll(given.value()?, &mut given.rng()?))),
        "receive" => {
            let (now, body) = (given.value()?, given.bytes()?);
            device.receive(Ok(body), now);
        }
        "receive-refusal" => {
            let (now, slug) = (given.value()?, given.text()?);
            let reason = Reason::ALL.iter().copied().find(|reason| reason.slug() == slug);
            device.receive(Err(reason.unwrap_or(Reason::TryAgain)), now);
        }
        "unsaved" => return Ok(device.unsaved().into_iter().collect()),
        "stored" => device.stored(),
        "status" => return Ok(status(&device.status())),
        _ => return Err(MALFORMED.into()),
    }
    Ok(Vec::new())
}

fn step(step: Step) -> Vec<Bytes> {
    match step {
        Step::Store(state) => texts!["store"].into_iter().chain([state]).collect(),
        Step::Send { path, body } => {
            texts!["send", path, purpose(&body)].into_iter().chain([Secret::new(body)]).collect()
        }
        Step::Sleep { until: Some(until) } => texts!["sleep", until],
        Step::Sleep { until: None } => texts!["sleep"],
    }
}

/// What a request is for, which an app may show its user.
fn purpose(body: &[u8]) -> &'static str {
    let kind = Batch::decode(body).ok().and_then(|batch| batch.entries.first()?.statement.first().copied());
    match kind {
        None => "check-in",
        Some(kind) if kind == Kind::Admission as u8 => "enrolment",
        Some(kind) if kind == Kind::Withdrawal as u8 => "withdrawal",
        Some(kind) if kind == Kind::Erasure as u8 => "erasure",
        Some(_) => "upload",
    }
}

fn status(Status { phase, stream, waiting, counts, refusal, .. }: &Status<'_>) -> Vec<Bytes> {
    let phase = match phase {
        Phase::New => "new",
        Phase::NeedsVoucher => "needs-voucher",
        Phase::Enrolling => "enrolling",
        Phase::Reporting => "reporting",
        Phase::Withdrawing => "withdrawing",
        Phase::Withdrawn => "withdrawn",
        Phase::Erasing => "erasing",
        Phase::Erased => "erased",
    };
    let mut results = texts![phase, stream, waiting, counts.recorded, counts.rounded, counts.clamped, counts.lost];
    results.extend(refusal.map(|reason| describe(reason.into())).unwrap_or_default());
    results
}

/// Its slug, its cause and fix, whether waiting may mend it, and the position of any field that it is about.
fn describe(Error { fault, field }: Error) -> Vec<Bytes> {
    let [cause, fix] = fault.message();
    let message = [cause, if fix.is_empty() { "" } else { "; " }, fix].concat();
    let is_temporary = matches!(fault, Fault::Refused(reason) if reason.is_temporary());
    texts![fault.slug(), message, is_temporary, field.map_or(String::new(), |field| field.to_string())]
}
