//! Asking for the buckets that have become complete.

use std::ops::Range;

use rand_core::TryCryptoRng;
use veilsum_common::text::counted;
use veilsum_common::{Error, Reason, Transport};
use veilsum_sql::Table;
use veilsum_task::Round;

use super::cells::StoredCell;
use super::file::{Content, Gap, ViewFile};
use super::schedule::Schedule;
use super::{Views, in_view};

/// What a refresh did to one view.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Refreshed {
    /// The view's name.
    pub name: String,
    /// How many buckets it has gained.
    pub buckets: u64,
    /// What the analyst should know of them.
    pub notes: Vec<String>,
    /// Why it stopped early, or had to leave out buckets for lack of budget.
    pub problem: Option<Error>,
}

impl Views {
    /// Refreshes every view, each whatever becomes of the others.
    pub fn refresh_all<R: TryCryptoRng + ?Sized>(
        &self,
        leader: &dyn Transport,
        rng: &mut R,
    ) -> Result<Vec<Refreshed>, Error> {
        Ok(self.names()?.iter().map(|name| self.refresh(leader, name, rng)).collect())
    }

    /// Asks for each bucket that has passed grace since the last refresh, and keeps its rows. It can be repeated or
    /// interrupted, as a bucket's question is always the same.
    pub fn refresh<R: TryCryptoRng + ?Sized>(&self, leader: &dyn Transport, name: &str, rng: &mut R) -> Refreshed {
        let mut refreshed = Refreshed { name: name.into(), ..Refreshed::default() };
        if let Err(unknown) = self.existing(name) {
            return Refreshed { problem: Some(unknown), ..refreshed };
        }
        let mut unpaid = Vec::new();
        let stopped = self.catch_up(leader, rng, &mut refreshed, &mut unpaid).err();
        let starved = unpaid.first().map(|refusal| {
            let left_out = format!("{} left out for good", counted(unpaid.len() as u64, "bucket"));
            let fix =
                "leave more of the budget to the view, or add one that spends less; `veilsum view list` warns of this";
            refusal.clone().at(left_out).with_fix(fix)
        });
        if stopped.is_some() {
            refreshed.notes.extend(starved.as_ref().map(|starved| starved.cause().to_owned()));
        }
        Refreshed { problem: stopped.or(starved).map(|problem| in_view(name, problem)), ..refreshed }
    }

    /// `unpaid` gets the refusal of each bucket that the budget could not pay for.
    fn catch_up<R: TryCryptoRng + ?Sized>(
        &self,
        leader: &dyn Transport,
        rng: &mut R,
        refreshed: &mut Refreshed,
        unpaid: &mut Vec<Error>,
    ) -> Result<(), Error> {
        let _lock = self.lock()?;
        let mut file = self.file(&refreshed.name)?;
        // Nothing more is paid for a view that cannot be read.
        file.records()?;
        let definition = file.definition.clone();
        if file.next >= definition.rounds.end {
            return Ok(());
        }
        let available = self.available(leader, definition.request.as_deref())?;
        let (calendar, schedule) = (self.analyst.task().calendar(), Schedule::new(self.analyst.task(), &definition)?);
        if file.next < available.start {
            let end = schedule.first_kept(file.next, &available).unwrap_or(definition.rounds.end);
            file.append(end, Content::Gap(Gap::Purged))?;
            refreshed.notes.push(format!("the buckets before {} are purged, and left out", calendar.format(end)));
        }
        for bucket in schedule.buckets_from(file.next).take_while(|bucket| bucket.end <= available.end) {
            match self.ask(leader, rng, &schedule, &bucket, &mut refreshed.notes) {
                Ok(Some(table)) => {
                    keep(&mut file, bucket.end, &table)?;
                    refreshed.buckets += 1;
                }
                Ok(None) => break,
                // A budget never grows, so waiting would only keep the view from later periods.
                Err(refusal) if refusal.reason() == Reason::Overspent => {
                    file.append(bucket.end, Content::Gap(Gap::OverBudget))?;
                    unpaid.push(refusal);
                }
                Err(problem) => return Err(problem),
            }
        }
        Ok(())
    }

    /// The answer for a bucket, unless a server still keeps some of it open.
    fn ask<R: TryCryptoRng + ?Sized>(
        &self,
        leader: &dyn Transport,
        rng: &mut R,
        schedule: &Schedule<'_>,
        bucket: &Range<Round>,
        notes: &mut Vec<String>,
    ) -> Result<Option<Table>, Error> {
        let answer = self.analyst.preview(leader, schedule.question(bucket)?).and_then(|preview| {
            // The leader's clock may have been put back, and it would then answer for a part of the bucket.
            if preview.available().end < bucket.end {
                return Ok(None);
            }
            for note in preview.notes() {
                if !notes.contains(&note) {
                    notes.push(note);
                }
            }
            preview.answer(leader, rng).map(Some)
        });
        match answer {
            Err(refusal) if refusal.reason() == Reason::WithinGrace => {
                notes.push(format!("a bucket waits for the next refresh: {}", refusal.cause()));
                Ok(None)
            }
            Err(refusal) if refusal.is_temporary() || matches!(refusal.reason(), Reason::Purged | Reason::Amended) => {
                Err(refusal.with_fix("refresh again, which goes on from here"))
            }
            answer => answer,
        }
    }
}

fn keep(file: &mut ViewFile, end: Round, table: &Table) -> Result<(), Error> {
    let (own, found) = (&file.definition.columns, table.columns());
    if own.len() != found.len() || own.iter().zip(found).any(|(own, found)| !own.takes(found)) {
        let fix = "add it again under another name, which gets its earlier answers for free";
        return Err(Error::new("its SQL now gives other columns than when it was added", fix));
    }
    let rows = table.rows().iter().map(|row| row.iter().map(StoredCell::new).collect()).collect();
    file.append(end, Content::Answer { rows, notes: table.notes().to_vec() })
}
