//! The bytes of a device's requests.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ops::Range;

use rand_core::TryCryptoRng;
use veilsum_common::Reason;
use veilsum_core::Secret;
use veilsum_core::codec::Encode;
use veilsum_sfss::{Encryptor, Generation, Round};
use veilsum_wire::{
    Batch, Blueprint, CheckIn, Enrolment, Entry, Erasure, Instant, Quantity, Schema, Standing, Terms, Upload,
    Withdrawal, routes,
};

use super::exchange::{Request, Sent};
use super::secrets::Keys;
use super::terms::Span;
use super::{Reporter, Step};
use crate::author;

/// Whether a round with no reading has anything to send.
pub(super) fn fills(schema: &Schema) -> bool {
    schema.quantities.iter().any(|quantity| quantity.filler().is_some())
}

impl Reporter {
    pub(super) fn make<R: TryCryptoRng + ?Sized>(
        &self,
        request: Request,
        now: Instant,
        rng: &mut R,
    ) -> Result<(Step, Sent), Reason> {
        let briefed = self.exchange.briefed.as_ref();
        let last = briefed.and_then(|briefed| briefed.standing.as_ref());
        let (entry, sent) = match (request, briefed.zip(last)) {
            (Request::CheckIn, _) => {
                let sent = Sent::CheckIn(self.state.lineage.newest(), now);
                return Ok((Step::Send { path: routes::CHECK_INS.path, body: self.check_in() }, sent));
            }
            (Request::Admission(round), _) => self.admission(&self.state.span_of(round), last, rng)?,
            (Request::Upload(rounds, generation), _) => self.upload(rounds, generation)?,
            (Request::Withdrawal(from), Some((_, last))) => {
                (Entry::new(Withdrawal { enrolment: last.enrolment, from }.encode()), Sent::Withdrawal(from))
            }
            (Request::Erasure, Some((briefed, last))) => (
                Entry::new(Erasure { enrolment: last.enrolment, requested: briefed.leaders_time }.encode()),
                Sent::Erasure,
            ),
            _ => return Err(Reason::Internal),
        };
        let entry = if last.is_some() { entry.tagged(&self.state.tag_keys()) } else { entry };
        let body = Batch { task: self.state.task, entries: Vec::from([entry]) }.encode();
        Ok((Step::Send { path: routes::UPLOADS.path, body }, sent))
    }

    fn check_in(&self) -> Vec<u8> {
        let state = &self.state;
        let check_in = CheckIn {
            task: state.task,
            stream: state.stream.clone(),
            mark: state.mark,
            proof: CheckIn::proof(&state.tag_keys()[0]),
            version: state.latest().version,
            timetable: state.timetable.edition(),
            keys: state.servers.each_ref().map(|server| server.generation),
            has_stale_key: self.exchange.has_stale_key,
            lineage: state.lineage,
        };
        check_in.encode()
    }

    // This and `upload` keep their own frames, or a microcontroller's stack would hold both at once.
    #[inline(never)]
    fn admission<R: TryCryptoRng + ?Sized>(
        &self,
        span: &Span<'_>,
        last: Option<&Standing>,
        rng: &mut R,
    ) -> Result<(Entry, Sent), Reason> {
        let (state, Blueprint { version, schema, .. }) = (&self.state, span.blueprint);
        let (id, from, tag_keys) = (state.enrolment_id(span.term, *version), span.rounds.start, state.tag_keys());
        let Keys { trees: [leaders, helpers], supplements: [for_leader, for_helper], .. } =
            state.keys(span.term, span.blueprint)?;
        let keys = [(&tag_keys[0], leaders, for_leader), (&tag_keys[1], helpers, for_helper)].map(
            |(tag_key, key, supplement)| {
                let enrolment = Enrolment { task: schema.digest, id, stream: state.stream.clone(), key, supplement };
                author::device_keys(tag_key, enrolment.encode_secret())
            },
        );
        let terms = Terms { id, stream: state.stream.clone(), from, replaces: last.map(|last| last.enrolment) };
        let entry = author::admission(terms, (*version, &schema.digest), &keys, &state.servers, rng)?;
        // Signing copies the entry, which is when a microcontroller's heap is fullest.
        drop(keys);
        let voucher = state.voucher.clone().filter(|_| last.is_none()).map(Box::new);

        let (readings_end, generation) = last.map_or((Round::MIN, 0), |last| (last.readings_end, last.generation));
        let (rounds, is_waiting, barred) = (from..Round::MAX, false, None);
        let standing =
            Standing { enrolment: id, version: *version, rounds, readings_end, generation, is_waiting, barred };
        Ok((Entry { voucher, ..entry.signed(&state.identity()) }, Sent::Admission(standing)))
    }

    /// Encrypts closed rounds. The ciphertexts depend on nothing that can still change.
    #[inline(never)]
    fn upload(&self, rounds: Range<Round>, generation: Generation) -> Result<(Entry, Sent), Reason> {
        let (state, span) = (&self.state, self.state.span_of(rounds.start));
        let Blueprint { version, schema, relation, .. } = span.blueprint;
        let Keys { mut lanes, prover, .. } = state.keys(span.term, span.blueprint)?;
        let is_sent = |round: Round| {
            self.options.is_scheduled || state.rounds.from(round).first().is_some_and(|tally| tally.round == round)
        };

        // These encryptors are new, so their own account would guard nothing, and it takes 4 kB of flash.
        let mask =
            |own: &mut Encryptor, channel, first, values: &[i64]| own.encrypt_unaccounted(channel, first, values);
        let mut upload = Upload { enrolment: state.enrolment_id(span.term, *version), runs: Vec::new() };
        let mut values = Secret::new(Vec::with_capacity(rounds.end.abs_diff(rounds.start) as usize));
        for measure in 0..schema.measures() as u16 {
            let quantity = schema.quantity(measure);
            for round in rounds.start..=rounds.end {
                let value = match state.rounds.get(round, measure) {
                    _ if round == rounds.end => None,
                    Some(tally) => Some(quantity.clamp(tally.units().min(Quantity::ABSENT - 1))),
                    None => quantity.filler().filter(|_| is_sent(round)),
                };
                values.expose_mut().extend(value);
                if value.is_none() && !values.expose().is_empty() {
                    let first = round - values.expose().len() as Round;
                    let run = lanes.encrypt(schema, (measure, generation), first, values.expose(), mask);
                    upload.runs.push(run.map_err(|_| Reason::Internal)?);
                    values.expose_mut().clear();
                }
            }
        }
        let evidence = relation.as_ref().zip(prover.as_ref()).map(|checks| lanes.prove(schema, checks, &upload));
        let evidence = evidence.transpose().map_err(|_| Reason::Internal)?;
        let values_end = upload.runs.iter().map(|run| run.rounds().end).max().unwrap_or(Round::MIN);
        Ok((Entry { evidence, ..Entry::new(upload.encode()) }, Sent::Upload(rounds, generation, values_end)))
    }
}
