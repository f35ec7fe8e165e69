//! `sum send`, and a party's `sum status`.

use std::cell::Cell;
use std::time::{Duration, Instant};

use serde_json::{Number, json};
use veilsum_common::text::{counted, quote};
use veilsum_common::{Error, Reason};
use veilsum_psa::beacon::Signature;
use veilsum_sum::{
    Drand, GroupFolder, Loss, Relay, RoundStatus, Sender, Step, check_label, labels_sent, sort_by_label,
};
use veilsum_tabular::VectorRules;

use super::arguments::Send;
use super::{read_vectors, warn_if_uncapped};
use crate::output::{Format, write_status};
use crate::progress::spinner;
use crate::{Outcome, print, say, tell};

/// Says once which round it lacks, for whoever must fetch that into a file.
struct Telling(Drand, Cell<Option<u64>>);

impl Relay for Telling {
    fn signature(&self, round: u64) -> Result<Option<Signature>, Error> {
        let signature = self.0.signature(round)?;
        if signature.is_none() && self.1.replace(Some(round)) != Some(round) {
            tell("note", &format!("waiting for {}", self.0.describe(round)));
        }
        Ok(signature)
    }
}

pub(super) fn send(arguments: &Send) -> Outcome {
    let (folder, source) = (GroupFolder::open(&arguments.folder)?, arguments.encoding.open(&arguments.vectors)?);
    let charter = folder.charter();
    if charter.budget().is_some_and(|budget| budget.lifetime().is_none()) && folder.card().name().is_some() {
        warn_if_uncapped(charter, labels_sent(&folder)?);
    }
    let mut sender = Sender::open(&folder, arguments.retry_for)?;
    let relay = Drand::for_group(charter, arguments.relay.as_deref(), arguments.retry_for)?;
    let relay = relay.map(|relay| Telling(relay, Cell::new(None)));
    let mut rules = VectorRules::default();
    rules.has_labels = true;
    let mut rows = read_vectors(charter, &source, rules)?.rows;
    rows.iter().try_for_each(|(label, _)| check_label(label).map_err(|problem| problem.at(source.name())))?;
    sort_by_label(&mut rows);

    let (mut uncounted, wait) = (Vec::new(), Duration::from_micros(charter.wait.unsigned_abs()));
    let mut over_budget = None;
    for (label, values) in &rows {
        let (spinner, took_part) = (spinner("sending"), Cell::new(false));
        let (moved, has_told) = (Cell::new(Instant::now()), Cell::new(false));
        let watch = |progress: Option<&RoundStatus>| match progress {
            Some(RoundStatus::Waiting(step)) => {
                let message = format!("{}: waiting for other parties to {step}", quote(label));
                // The aggregator ends any other step by then.
                let is_unhurried = *step == Step::Offer || (*step == Step::Send && !took_part.get());
                if is_unhurried && moved.get().elapsed() > 2 * wait && !has_told.replace(true) {
                    let needed = charter.group().min_roster();
                    spinner.suspend(|| tell("note", &format!("{message}; a round needs {needed}")));
                }
                spinner.set_message(message);
            }
            Some(RoundStatus::Took(step)) => {
                moved.set(Instant::now());
                took_part.set(took_part.get() || *step == Step::Send);
            }
            _ => {}
        };
        let outcome =
            sender.send(label, values, relay.as_ref().map(|relay| relay as &dyn Relay), arguments.timeout, &watch);
        drop(spinner);
        let outcome = match outcome {
            // A later row may be paid for already, with its round still to finish.
            Err(refusal) if refusal.reason() == Reason::Overspent && !refusal.is_remote() => {
                say(&format!("{label}: not sent; the party's budget is spent"))?;
                over_budget = Some(refusal);
                continue;
            }
            outcome => outcome?,
        };
        let verdict = sender.verdict(charter, &outcome).map(|parties| format!("{parties} parties"));
        uncounted.extend(verdict.as_ref().err().map(|why| why.fix().to_owned()));
        say(&match verdict {
            Ok(parties) if took_part.get() => format!("{label}: counted, among {parties}"),
            Ok(parties) => format!("{label}: counted as it was first sent, among {parties}; this row was not sent"),
            Err(why) => format!("{label}: not counted; {}", why.cause()),
        })?;
    }
    if let Some(refusal) = over_budget {
        return Err(refusal.into());
    }
    if let Some(fix) = uncounted.iter().find(|fix| *fix == Sender::GO_ON).or(uncounted.first()) {
        return Err(Error::new(format!("{} not counted", counted(uncounted.len() as u64, "row")), fix).into());
    }
    Ok(())
}

pub(super) fn status(folder: &GroupFolder, party: &str, format: Format) -> Outcome {
    let (charter, sent) = (folder.charter(), labels_sent(folder)?);
    warn_if_uncapped(charter, sent);
    let (budget, number) = (charter.budget(), |loss: Loss| loss.to_string().parse::<Number>().ok());
    let report = json!({
        "group": charter.name(),
        "party": party,
        "labels_sent": sent,
        "labels_left": budget.and_then(|budget| budget.labels_left(sent)),
        "epsilon": budget.and_then(|budget| number(budget.epsilon())),
        "spent": budget.and_then(|budget| number(budget.spent(sent))),
        "lifetime": budget.and_then(|budget| number(budget.lifetime()?)),
    });
    Ok(print(|out| write_status(&report, format, out))?)
}
