//! A client of pseudonyms, over HTTPS.

use std::time::Duration;

use veilsum_common::text::{counted, quote, thousands};
use veilsum_common::time::{Instant, now};
use veilsum_common::{Error, Progress, Reason, Stage};
use veilsum_http::{Connection, retry};
use veilsum_oprf::Quorum;

use crate::folder::{ClientFolder, Contact, Records};
use crate::{Backend, Client, Forecast, Journal, Pseudonym, Survey};

const LONGEST_PAUSE: Duration = Duration::from_secs(2);

const TRY_THE_CACHE: &str = "about as many ids come back each day; if they are the same ones, `veilsum pseudonymize \
                             --cache` or `veilsum oprf cache on` has each spend material only once";

/// The result of [`Pseudonymizer::run`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pseudonymized {
    /// One for each value.
    pub pseudonyms: Vec<Pseudonym>,
    /// How many came from the cache.
    pub cached: usize,
    /// How many of the others an unfinished run had saved.
    pub resumed: usize,
    /// How long the material will last at this client's use. A run that asks no server has none.
    pub forecast: Option<Forecast>,
    /// Whether the cache is off, and about as many ids come back each day.
    pub suggests_cache: bool,
}

impl Pseudonymized {
    /// What to tell the user if the material is short.
    pub fn notes(&self) -> Vec<String> {
        let Some(forecast) = self.forecast.as_ref().filter(|forecast| forecast.is_short()) else { return Vec::new() };
        let refill = format!("{forecast}; have the dealer run `veilsum oprf refill --backend {}`", forecast.backend);
        [refill].into_iter().chain(self.suggests_cache.then(|| TRY_THE_CACHE.into())).collect()
    }
}

/// Gets pseudonyms from a deployment's servers, and saves each batch until the work is done. If the folder
/// [has a cache](ClientFolder::turn_cache_on), it asks only for those that are not in it.
#[derive(Debug)]
pub struct Pseudonymizer {
    folder: ClientFolder,
    client: Client<Connection>,
    patience: Duration,
    takes_look_alikes: bool,
}

impl Pseudonymizer {
    /// With a `quorum`, no other server is asked. While too few servers answer, it waits for up to `patience`.
    pub fn open(
        folder: &ClientFolder,
        backend: Backend,
        quorum: Option<Quorum>,
        patience: Duration,
    ) -> Result<Pseudonymizer, Error> {
        let connect = |number: u8| {
            let Contact { address, certificate, .. } = &folder.contacts()[usize::from(number) - 1];
            Connection::new("server", address, certificate, None)
        };
        let mut client = Client::new(folder.identity()?, folder.committee(), connect)?;
        (client.backend, client.quorum) = (backend, quorum);
        Ok(Pseudonymizer { folder: folder.clone(), client, patience, takes_look_alikes: false })
    }

    /// Whether to take ids that are spelled like pseudonyms. By default they are refused, since a pseudonym's
    /// pseudonym joins with nothing.
    pub fn with_look_alike_ids(self, takes_look_alikes: bool) -> Pseudonymizer {
        Pseudonymizer { takes_look_alikes, ..self }
    }

    /// What the servers have left for this client.
    pub fn survey(&self) -> Survey {
        self.client.survey()
    }

    /// For each back end that this client has used lately, how long the material in `survey` will last at that use.
    pub fn forecasts(&self, survey: &Survey, now: Instant) -> Vec<Forecast> {
        let usage = self.folder.usage();
        Backend::ALL.iter().filter_map(|&backend| usage.forecast(backend, survey.stock(backend), now)).collect()
    }

    /// The pseudonym of each of `values`, and how many of them an earlier call had saved or cached. Each is evaluated as it
    /// is, so pass it once, and [tidy](veilsum_common::text::tidy) it first to match `veilsum pseudonymize`.
    pub fn pseudonyms(&mut self, values: &[&str], progress: &dyn Progress) -> Result<(Vec<Pseudonym>, usize), Error> {
        let done = self.run(values, now(), progress)?;
        Ok((done.pseudonyms, done.cached + done.resumed))
    }

    /// As [`Pseudonymizer::pseudonyms`], with a forecast. The material that it spends counts as used at `now`.
    pub fn run(&mut self, values: &[&str], now: Instant, progress: &dyn Progress) -> Result<Pseudonymized, Error> {
        if !self.takes_look_alikes {
            check_not_pseudonyms(values)?;
        }
        let Records { journal, cache, .. } = &mut self.folder.records()?;
        let (in_cache, is_first_fill) = match cache {
            Some(cache) => (cache.get(values)?, cache.is_empty()?),
            None => (vec![None; values.len()], false),
        };
        let known = values.iter().zip(&in_cache).map(|(value, cached)| cached.or_else(|| journal.get(value)));
        let known: Vec<Option<Pseudonym>> = known.collect();
        let unknown = values.iter().zip(&known).filter(|(_, known)| known.is_none());
        let (unknown, mut fresh): (Vec<&str>, _) = (unknown.map(|(value, _)| *value).collect(), Vec::new());
        let evaluated = self.evaluate(&unknown, values.len(), journal, &mut fresh, progress);

        let (backend, mut usage) = (self.client.backend, self.folder.usage());
        // Filling an empty cache happens once, so it says nothing of the days to come.
        if !is_first_fill {
            usage.record(backend, self.client.quorum, fresh.len() as u64, now);
        }
        let (recorded, suggests_cache) =
            (self.folder.save_usage(&usage), cache.is_none() && usage.repeats(backend, now));
        evaluated.map_err(|refusal| if suggests_cache { with_cache_advice(refusal) } else { refusal }).and(recorded)?;

        let mut fresh = fresh.into_iter();
        let pseudonyms: Vec<Pseudonym> = known.into_iter().filter_map(|known| known.or_else(|| fresh.next())).collect();
        // Until here the journal has kept each batch, which is far cheaper than rows all over the cache.
        if let Some(cache) = cache {
            let new = (0..values.len()).filter(|&index| in_cache[index].is_none());
            cache.insert(new.map(|index| (values[index], pseudonyms[index])))?;
        }
        let cached = in_cache.iter().flatten().count();
        let forecast = self.client.last_survey().and_then(|survey| usage.forecast(backend, survey.stock(backend), now));
        Ok(Pseudonymized {
            pseudonyms,
            cached,
            resumed: values.len() - cached - unknown.len(),
            forecast,
            suggests_cache,
        })
    }

    /// Adds the pseudonyms of `unknown`, which are part of a job of `total` values, to `fresh` as far as it gets.
    fn evaluate(
        &mut self,
        unknown: &[&str],
        total: usize,
        journal: &mut Journal,
        fresh: &mut Vec<Pseudonym>,
        progress: &dyn Progress,
    ) -> Result<(), Error> {
        self.client.forget_survey();
        while let rest @ [_, ..] = &unknown[fresh.len()..] {
            let (done, total) = ((total - rest.len()) as u64, total as u64);
            let batch = retry(self.patience, LONGEST_PAUSE, std::thread::sleep, || {
                progress.report(Stage::Evaluating, done, total);
                self.client.evaluate_with(rest, journal)
            });
            let batch = batch.map_err(|refusal| with_progress(refusal, done, total))?;
            journal.save(rest, &batch)?;
            fresh.extend(batch);
        }
        Ok(())
    }

    /// Erases what was saved for `values` as unfinished work. Call it once their pseudonyms are safely written. The cache
    /// keeps them, until [`ClientFolder::forget_cached`].
    pub fn forget(&self, values: &[&str]) -> Result<(), Error> {
        let (database, _lock) = self.folder.wait_for_database()?;
        self.folder.open_journal(&database)?.forget(values)
    }
}

fn with_cache_advice(refusal: Error) -> Error {
    if refusal.reason() != Reason::Exhausted {
        return refusal;
    }
    let fix = format!("{}; {TRY_THE_CACHE}", refusal.fix());
    refusal.with_fix(fix)
}

fn check_not_pseudonyms(values: &[&str]) -> Result<(), Error> {
    let mut pseudonyms = values.iter().filter(|value| Pseudonym::is_spelled(value));
    let Some(first) = pseudonyms.next() else { return Ok(()) };
    let cause = format!(
        "the ids have pseudonyms among them already: {} of {}, such as {}",
        thousands(1 + pseudonyms.count() as u64),
        counted(values.len() as u64, "distinct value"),
        quote(first)
    );
    let fix = "use the original ids; if these only look like pseudonyms, give --look-alike-ids, or in Python \
               look_alike_ids=True";
    Err(Error::new(cause, fix))
}

fn with_progress(refusal: Error, done: u64, all: u64) -> Error {
    if done == 0 {
        return refusal;
    }
    let (done, all) = (thousands(done), thousands(all));
    let fix = format!("{}; {done} of {all} values are saved, so running it again goes on from there", refusal.fix());
    refusal.with_fix(fix)
}
