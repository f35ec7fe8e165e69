//! The data that a query gets, while other queries have it as it was earlier.

use std::sync::Arc;
use std::time::{Duration, Instant};

use veilsum_common::{Cancellation, Error, Reason};

use super::Replica;
use super::backlog::Mark;
use super::holdings::Holdings;
use crate::Engine;

/// About what a hollow copy takes for each enrolment. A query waits that long for the engine before it makes one.
const COPYING: Duration = Duration::from_nanos(400);

const PAUSE: Duration = Duration::from_millis(1);

/// Keeps the data as it was at a question's record, until it is dropped.
pub(super) struct Pinned<'a> {
    replica: &'a Replica,
    position: u64,
}

impl Drop for Pinned<'_> {
    fn drop(&mut self) {
        if let Ok(mut state) = self.replica.state() {
            state.ledger.holdings.unpin(self.position);
        }
    }
}

impl Pinned<'_> {
    /// That data, which may be hollow.
    pub(super) fn data(&self) -> Result<Arc<Engine>, Error> {
        self.replica.data_at(|holdings| self.mark(holdings))
    }

    /// That data with its ciphertexts, once the queries that have earlier data are done.
    pub(super) fn whole(&self, cancellation: &Cancellation) -> Result<Arc<Engine>, Error> {
        loop {
            cancellation.check()?;
            let mut state = self.replica.state()?;
            let mark = self.mark(&mut state.ledger.holdings)?;
            state.ledger.holdings.unpin_before(mark);
            if let Some(engine) = state.ledger.holdings.whole_at(mark) {
                return Ok(engine);
            }
            drop(state);
            cancellation.sleep(PAUSE);
        }
    }

    fn mark(&self, holdings: &mut Holdings) -> Result<Mark, Error> {
        let gone = || Error::refused(Reason::TryAgain, "a server no longer has the data as it was at the question");
        holdings.pinned(self.position).ok_or_else(gone)
    }
}

impl Replica {
    /// The data as a query holds it. Until it is dropped, changes wait in a backlog. There is none while any already wait.
    pub fn snapshot(&self) -> Result<Option<Arc<Engine>>, Error> {
        Ok(self.state()?.ledger.holdings.snapshot())
    }

    /// The data as it is now, which may be hollow.
    pub(super) fn newest_data(&self) -> Result<Arc<Engine>, Error> {
        self.data_at(|holdings| Ok(holdings.newest()))
    }

    /// Takes over the pin of the question at `position`, which needs none while it is the last record.
    pub(super) fn pinned(&self, position: u64) -> Result<Pinned<'_>, Error> {
        let mut state = self.state()?;
        if state.journal.head.position == position {
            state.ledger.holdings.pin(position);
        }
        Ok(Pinned { replica: self, position })
    }

    fn data_at(&self, mark: impl Fn(&mut Holdings) -> Result<Mark, Error>) -> Result<Arc<Engine>, Error> {
        let start = Instant::now();
        loop {
            let mut state = self.state()?;
            let holdings = &mut state.ledger.holdings;
            let (mark, patience) = (mark(holdings)?, COPYING * holdings.engine().enrolments() as u32);
            if let Some(engine) = holdings.whole_at(mark) {
                return Ok(engine);
            }
            if holdings.has_hollow() || start.elapsed() + PAUSE > patience {
                let original = match holdings.hollow_at(mark) {
                    Ok(hollow) => return Ok(hollow),
                    Err(original) => original,
                };
                drop(state);
                let copy = original.engine.hollow();
                return Ok(self.state()?.ledger.holdings.advance_hollow(copy, original.mark..mark));
            }
            drop(state);
            std::thread::sleep(PAUSE);
        }
    }
}
