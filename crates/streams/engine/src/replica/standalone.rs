//! An engine behind a deployment's rules for enrolments and uploads, with no log, no credentials and no disk.

use std::ops::Deref;
use std::sync::Arc;

use veilsum_common::{Error, Reason};
use veilsum_core::codec::Decode;
use veilsum_core::{Role, Secret};
use veilsum_protocol::{Enrolment, Terms, Upload};
use veilsum_sfss::RoundSet;
use veilsum_task::{Round, Task};

use super::ledger::StreamLedger;
use crate::archive::{Export, configured};
use crate::keys::Keys;
use crate::rollup::{Filed, Turn};
use crate::store::check_runs;
use crate::{Backend, Engine};

/// One server's data, for `run`, tests and benchmarks. It dereferences to the [`Engine`] that answers on that data.
pub struct Standalone {
    ledger: StreamLedger,
    /// The archive's shards, as a database would list them.
    exports: Vec<Export>,
}

veilsum_core::opaque_debug!(Standalone);

impl Standalone {
    /// An empty engine that computes with `backend`, which is usually [`Backend::fastest`]. It trusts every device.
    pub fn new(task: &Task, role: Role, backend: Backend) -> Standalone {
        Standalone { ledger: StreamLedger::new(&task.without_checks(), role, backend), exports: Vec::new() }
    }

    /// Takes an encoded [`Enrolment`], which covers all rounds.
    pub fn enrol(&mut self, enrolment: &[u8]) -> Result<(), Error> {
        let enrolment = Enrolment::decode(enrolment)?;
        if enrolment.task != self.task().digest() {
            return Err(Reason::OtherTask.into());
        }
        let keys = Keys::decode(self.task(), self.role(), &enrolment)?;
        let terms = Terms { id: enrolment.id, stream: enrolment.stream, from: Round::MIN, replaces: None };
        self.ledger.judge_enrolment(&terms)?;
        // Without a log, no entry carries a tag.
        self.ledger.add_member(terms, 0, Some((Secret::new([0; 32]), keys)));
        Ok(())
    }

    /// Takes an encoded [`Upload`], whole or not at all. Rounds may come in any order, and a revision counts at once.
    pub fn ingest(&mut self, upload: &[u8]) -> Result<(), Error> {
        let upload = Upload::decode(upload)?;
        check_runs(self.task(), &upload.runs)?;
        let number = self.ledger.number(&upload.enrolment).ok_or(Reason::NotEnrolled)?;
        if !upload.runs.is_empty() {
            self.ledger.judge_upload(&upload)?;
            self.ledger.add_newer_readings(number, &upload);
        }
        Ok(())
    }

    /// Lets it keep up to `bytes` of rollups, and builds what it lacks of them. It starts with none.
    pub fn build_rollups(&mut self, bytes: usize) -> Result<(), Error> {
        let (engine, mut filed) = (self.ledger.holdings.catch_up().expect("nothing else has the engine"), None);
        engine.set_rollup_limit(bytes);
        loop {
            match engine.build_rollups(1 << 24, filed.as_ref()) {
                Turn::Idle => return Ok(()),
                Turn::Worked => {}
                Turn::Needs(_, part) => filed = Some(Filed::read(configured(engine)?, engine.task(), part)?),
            }
        }
    }

    /// Moves `rounds` to the archive. Only this engine then knows of the files.
    pub fn archive(&mut self, rounds: &RoundSet) -> Result<(), Error> {
        let archive = Arc::clone(configured(self)?);
        archive.directory.claim(&self.role().to_string(), !self.exports.is_empty())?;
        for (number, streams) in archive.shards(&self.stores[0]).into_iter().enumerate() {
            let mut export = self.exports.get(number).cloned().unwrap_or(Export::empty(0, number, streams.start));
            if export.extend(streams.end, rounds, &archive, || Ok(&self.stores[0]))? {
                self.ledger.offload(&export);
                self.exports.splice(number..self.exports.len().min(number + 1), [export]);
            }
        }
        let archived = self.stores[0].catalog.archived.with(rounds);
        self.ledger.holdings.set_archived(archived);
        Ok(())
    }
}

impl Deref for Standalone {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        self.ledger.holdings.engine()
    }
}
