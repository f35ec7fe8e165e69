//! A client of pseudonyms, over HTTPS.

use std::fs::File;
use std::time::Duration;

use veilsum_common::text::{counted, quote, thousands};
use veilsum_common::{Error, Progress, Stage};
use veilsum_http::{Connection, retry};
use veilsum_oprf::Quorum;
use veilsum_store::Sqlite;

use crate::folder::{ClientFolder, Contact};
use crate::{Backend, Client, Journal, Pseudonym, Survey};

const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Gets pseudonyms from a deployment's servers, and saves each batch until the work is done.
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

    /// The pseudonym of each of `values`, and how many of them an earlier call had saved. Each is evaluated as it is, so
    /// pass it once, and [tidy](veilsum_common::text::tidy) it first to match `veilsum pseudonymize`.
    pub fn pseudonyms(&mut self, values: &[&str], progress: &dyn Progress) -> Result<(Vec<Pseudonym>, usize), Error> {
        if !self.takes_look_alikes {
            check_not_pseudonyms(values)?;
        }
        let (_lock, mut journal) = self.journal()?;
        self.client.forget_survey();
        let saved: Vec<Option<Pseudonym>> = values.iter().map(|value| journal.get(value)).collect();
        let unknown = values.iter().zip(&saved).filter(|(_, saved)| saved.is_none());
        let (unknown, mut fresh): (Vec<&str>, Vec<Pseudonym>) =
            (unknown.map(|(value, _)| *value).collect(), Vec::new());
        while let rest @ [_, ..] = &unknown[fresh.len()..] {
            let done = (values.len() - rest.len()) as u64;
            let batch = retry(self.patience, LONGEST_PAUSE, std::thread::sleep, || {
                progress.report(Stage::Evaluating, done, values.len() as u64);
                self.client.evaluate_with(rest, &mut journal)
            });
            let batch = batch.map_err(|refusal| with_progress(refusal, done, values.len() as u64))?;
            journal.save(rest, &batch)?;
            fresh.extend(batch);
        }
        let mut fresh = fresh.into_iter();
        Ok((
            saved.into_iter().filter_map(|saved| saved.or_else(|| fresh.next())).collect(),
            values.len() - unknown.len(),
        ))
    }

    /// Erases what was saved for `values`. Call it once their pseudonyms are safely written.
    pub fn forget(&self, values: &[&str]) -> Result<(), Error> {
        let (_lock, journal) = self.journal()?;
        journal.forget(values)
    }

    /// The journal must be dropped before the lock, so that whoever waits for that finds the database free.
    fn journal(&self) -> Result<(File, Journal), Error> {
        let (path, lock) = self.folder.wait_for_database()?;
        Ok((lock, Journal::open(&self.folder.identity()?, Box::new(Sqlite::open(&path)?))?))
    }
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
