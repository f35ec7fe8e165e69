//! Messages onto the disk, many in one transaction, and only then their acknowledgements.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Instant;

use getrandom::SysRng;
use veilsum_common::text::thousands;
use veilsum_common::time::now;
use veilsum_common::{Error, Reason};
use veilsum_device::gateway::{Arrival, Fault};
use veilsum_ingest::{Events, Line};
use veilsum_task::{Code, Version, show_stream};

use super::input::{MAX_LINE_BYTES, MAX_MESSAGE_BYTES, Message};
use super::{Notice, Run, Session};
use crate::upload::remembered;

/// The attributes of a batch's streams, as the gateway or an earlier line has them.
type Attributes = HashMap<String, Option<(Vec<Code>, Version)>>;

impl Run<'_> {
    pub(super) fn record(&mut self, session: &mut Session, messages: Vec<Message>) -> Result<(), Error> {
        if messages.is_empty() {
            return Ok(());
        }
        match self.agent.streams.as_mut().map(|streams| streams.refresh(&mut session.reader)) {
            Some(Ok(true)) => self.note("the file of streams has changed, and was read again"),
            Some(Err(problem)) => self.warn(problem.at("the file of streams stays as it was")),
            _ => {}
        }
        let (mut taken, attributes) = (Vec::new(), RefCell::default());
        for message in &messages {
            let (delivery, first) = (message.delivery.as_ref(), taken.len());
            let known_by = delivery.and_then(|own| own.id).map(|id| (id, message.digest()));
            let is_duplicate = delivery.is_some_and(|own| own.is_duplicate);
            if is_duplicate && known_by.is_some_and(|(id, digest)| session.deliveries.has(id, digest)) {
                self.totals.redelivered += 1;
                continue;
            }
            self.read(session, message, &attributes, &mut taken)?;
            if let Some((id, digest)) = known_by {
                let streams = Vec::from_iter(taken[first..].iter().map(|(_, _, events)| events.stream.as_str()));
                let (digest, owner) = session.gateway.owner_of(&streams).map_or((0, 0), |owner| (digest, owner));
                session.deliveries.add(id, digest, owner);
            }
        }
        let arrivals = taken.iter().map(|(message, _, events)| Arrival {
            stream: &events.stream,
            attributes: &events.attributes,
            events: &events.values,
            may_be_copy: is_retained(message),
        });
        let faults = session.gateway.append(&Vec::from_iter(arrivals), &mut session.deliveries, &mut SysRng)?;
        for ((message, number, events), fault) in taken.iter().zip(faults) {
            match fault {
                None => {}
                Some(Fault::Refused(Reason::Withdrawn | Reason::Erased)) => self.totals.left_out += 1,
                Some(fault) => {
                    let place = format!("{}, line {number}, stream {}", message.source, show_stream(&events.stream));
                    self.refuse(problem_of(fault).at(place), 1);
                }
            }
        }
        for note in session.reader.take_notes() {
            (self.tell)(Notice::Note(note));
        }
        for delivery in messages.into_iter().filter_map(|message| message.delivery) {
            (delivery.acknowledge)();
        }
        // The time that a slow disk has taken is no pause of the input.
        self.schedule.note_input(Instant::now());
        Ok(())
    }

    /// Adds the events of each good line to `taken`, with its message and number.
    fn read<'m>(
        &mut self,
        session: &mut Session,
        message: &'m Message,
        attributes: &RefCell<Attributes>,
        taken: &mut Vec<(&'m Message, u64, Events)>,
    ) -> Result<(), Error> {
        let Session { folder, gateway, reader, .. } = session;
        let (calendar, options) = (folder.task().calendar(), &self.agent.options);
        let (stream, stamps) = (options.stream.clone(), options.takes_arrival_time);
        let future = calendar.start(calendar.round_of(now() + folder.settings().clock_tolerance()?) + 1);
        let memory = |stream: &str| {
            if let Some(known) = attributes.borrow().get(stream) {
                return Ok(known.clone());
            }
            let known = remembered(gateway, stream, false)?;
            attributes.borrow_mut().insert(stream.to_owned(), known.clone());
            Ok(known)
        };
        for (number, bytes) in message.lines() {
            self.totals.lines += 1;
            // No two lines get one time, or they would be exact repeats. A retained one arrived at some unknown time.
            self.last_arrival = now().max(self.last_arrival + 1);
            let arrival = (stamps && !is_retained(message)).then_some(self.last_arrival);
            let line = Line { source: &message.source, number, bytes, stream: stream.as_deref(), arrival };
            let read = if bytes.len() > MAX_LINE_BYTES {
                Err(line.at(too_long(bytes)))
            } else {
                reader.read(line, &memory, future)
            };
            match read {
                Ok(Some(events)) => {
                    if let Some(new @ None) = attributes.borrow_mut().get_mut(&events.stream) {
                        *new = Some((events.attributes.clone(), folder.task().version()));
                    }
                    taken.push((message, number, events));
                }
                Ok(None) => self.totals.skipped += 1,
                Err(problem) if super::is_fatal(&problem) => return Err(problem),
                Err(_) if stamps && is_retained(message) => {
                    self.totals.skipped += 1;
                    self.note(&format!(
                        "{}: skipped a retained message, which counts only with a time of its own",
                        message.source
                    ));
                }
                Err(problem) => self.refuse(problem, 1),
            }
        }
        Ok(())
    }
}

fn is_retained(message: &Message) -> bool {
    message.delivery.as_ref().is_some_and(|delivery| delivery.is_retained)
}

fn too_long(line: &[u8]) -> Error {
    let (what, limit) =
        if line.len() > MAX_MESSAGE_BYTES { ("message", MAX_MESSAGE_BYTES) } else { ("line", MAX_LINE_BYTES) };
    let cause = format!("the {what} is longer than {} bytes", thousands(limit as u64));
    Error::new(cause, "put each event on a line of its own, without the keys that the task does not read")
}

fn problem_of(fault: Fault) -> Error {
    match fault {
        Fault::OtherAttributes => fault.problem().with_fix(
            "correct them, or say from when the new ones hold, with `veilsum upload DEVICES --streams FILE --re-enrol-from TIME`",
        ),
        _ => fault.problem(),
    }
}
