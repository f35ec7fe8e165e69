//! Which columns identify a stream.
//!
//! Servers see ids in the clear. That a column tells rows apart is no evidence, since readings and
//! times do so too, and nor are names that come again at time after time, since diagnoses do. It must be named as an
//! id, or join the readings to the file of streams.

use foldhash::{HashMap, HashSet};
use veilsum_common::Error;
use veilsum_common::text::quote;

use super::header::{self, Naming};
use super::survey::{Column, Survey};

/// Columns tried as parts of an id, and the most parts.
const CANDIDATES: usize = 6;
const MAX_PARTS: usize = 3;

/// How some columns divide the sample's rows into streams.
struct Division {
    streams: usize,
    /// Pairs of a stream and a time.
    readings: usize,
    times: usize,
    /// The most streams at one time.
    busiest: usize,
    /// Rows that differ from the first of their stream and time.
    clashes: usize,
}

impl Division {
    /// Otherwise the columns could be numbering the rows.
    fn has_recurring_streams(&self) -> bool {
        self.times == 1 || self.readings > self.streams
    }

    /// Whether streams report side by side, time after time, as the values of a measure do not.
    fn is_panel(&self) -> bool {
        2 * self.busiest > self.streams && (self.times == 1 || 2 * self.readings >= 3 * self.streams)
    }
}

pub(super) struct Ids<'a> {
    survey: &'a Survey<'a>,
    roster: Option<&'a Survey<'a>>,
    time: &'a [usize],
    /// The columns that are neither plainly measures nor times, those named as ids first.
    candidates: Vec<usize>,
}

impl<'a> Ids<'a> {
    /// `others` are the columns that are not the time or the consent.
    pub(super) fn new(
        survey: &'a Survey<'a>,
        roster: Option<&'a Survey<'a>>,
        time: &'a [usize],
        others: &[usize],
    ) -> Self {
        let is_candidate = |column: &Column| {
            // Long ids can pass for Unix times.
            let is_time =
                column.is_temporal() && (!column.is_numeric() || header::naming(&column.header) == Naming::None);
            let has_fractions = column.is_numeric() && column.has_separators;
            let is_named_as_time =
                header::names_a_time(&column.header) && header::naming(&column.header) != Naming::StreamId;
            let is_excluded = is_time || is_named_as_time || has_fractions || column.has_times_of_day();
            !is_excluded
                && !column.values.is_empty()
                && roster.is_none_or(|roster| roster.find(&column.header).is_some())
        };
        let mut candidates: Vec<usize> =
            others.iter().copied().filter(|&position| is_candidate(&survey.columns[position])).collect();
        candidates.sort_by_cached_key(|&position| header::naming(&survey.columns[position].header) == Naming::None);
        Ids { survey, roster, time, candidates }
    }

    /// The id's columns, if the files leave no doubt.
    pub(super) fn choose(&self) -> Result<Vec<usize>, Error> {
        let named = |namings: &[Naming]| -> Vec<usize> {
            let is_named = |&position: &usize| namings.contains(&header::naming(&self.survey.columns[position].header));
            self.candidates.iter().copied().filter(is_named).collect()
        };
        let (streams, keys) = (named(&[Naming::StreamId, Naming::Stream]), named(&[Naming::Id]));
        let is_named = !streams.is_empty() || !keys.is_empty();
        // Beside a column for the meter, any other that parts its rows may be a tariff or the export's batch.
        let rivals = [&streams, &keys].into_iter().find(|named| !named.is_empty()).unwrap_or(&self.candidates);
        let divided = rivals.iter().map(|&position| (position, self.divide(&[position])));
        let mut sure: Vec<(usize, Division)> =
            divided.filter(|(position, division)| self.is_sure(*position, division)).collect();
        sure.sort_by_key(|(_, division)| division.clashes);

        let [(position, best), rest @ ..] = &sure[..] else { return Err(self.unsure()) };
        if !streams.is_empty() && !self.fits(best) {
            let parts: Vec<usize> = sure.iter().map(|(position, _)| *position).collect();
            // Failing that, the clash is reported once the files are read, with its lines.
            return Ok(subsets(&parts).into_iter().find(|id| self.fits(&self.divide(id))).unwrap_or(vec![*position]));
        }
        // Two ids of the same streams are as good as each other, but a column without such a name may be a secret.
        let is_rival = |(_, other): &(usize, Division)| {
            other.clashes == best.clashes && (!is_named || other.streams != best.streams)
        };
        if rest.iter().any(is_rival) { Err(self.unsure()) } else { Ok(vec![*position]) }
    }

    fn is_sure(&self, position: usize, division: &Division) -> bool {
        let column = &self.survey.columns[position];
        // One stream's constant reading is a panel too.
        let is_fleet = division.streams > 1 && division.is_panel();
        match header::naming(&column.header) {
            _ if column.has_addresses() => false,
            Naming::StreamId => true,
            Naming::Stream => column.has_names() || is_fleet || self.roster.is_some(),
            Naming::Id => division.has_recurring_streams() || self.roster.is_some(),
            Naming::None if self.roster.is_some() => {
                (column.has_names() || is_fleet) && division.has_recurring_streams() && self.fits(division)
            }
            Naming::None => false,
        }
    }

    /// A few clashes are faults in the data, which more columns would hide and not mend.
    fn fits(&self, division: &Division) -> bool {
        20 * division.clashes < self.survey.sample.len()
    }

    fn divide(&self, id: &[usize]) -> Division {
        let cells = |row: &'a Vec<String>, columns: &[usize]| -> Vec<&'a String> {
            columns.iter().map(|&position| &row[position]).collect()
        };
        let (mut streams, mut clashes) = (HashSet::default(), 0);
        let mut times: HashMap<Vec<&String>, HashMap<Vec<&String>, &Vec<String>>> = HashMap::default();
        for row in &self.survey.sample {
            streams.insert(cells(row, id));
            let first = times.entry(cells(row, self.time)).or_default().entry(cells(row, id)).or_insert(row);
            clashes += usize::from(*first != row);
        }
        let counts = || times.values().map(HashMap::len);
        Division {
            streams: streams.len(),
            readings: counts().sum(),
            times: times.len(),
            busiest: counts().max().unwrap_or(0),
            clashes,
        }
    }

    /// Flags to try for an id that has the columns `known` and more, as a remark in brackets, or else nothing.
    pub(super) fn suggestion(&self, known: &[usize]) -> String {
        let is_likely = |id: &Vec<usize>| {
            let division = self.divide(id);
            let has_names = id.iter().all(|&position| self.survey.columns[position].has_names());
            let has_addresses = id.iter().any(|&position| self.survey.columns[position].has_addresses());
            let is_fleet = division.busiest > 1 && division.times > 1 && division.is_panel();
            !has_addresses && self.fits(&division) && division.has_recurring_streams() && (has_names || is_fleet)
        };
        let is_wider = |id: &Vec<usize>| id.len() > known.len() && known.iter().all(|part| id.contains(part));
        let Some(id) = subsets(&self.candidates).into_iter().filter(is_wider).find(is_likely) else {
            return String::new();
        };
        let flags: Vec<String> =
            id.iter().map(|&position| format!("--id {}", quote(&self.survey.columns[position].header))).collect();
        format!(" (perhaps {})", flags.join(" "))
    }

    fn unsure(&self) -> Error {
        let fix = format!(
            "name it with --id HEADER{}. Servers see ids in the clear, so it must not be a reading, a time or a secret; \
             `veilsum pseudonymize` replaces names and addresses",
            self.suggestion(&[])
        );
        match self.roster.and_then(|roster| roster.sources.first()) {
            Some(streams) => self.survey.stop(
                &format!("no column that is also in {} is surely a stream's id", streams.name()),
                &format!("give the id one header in both files, and {fix}"),
            ),
            None => self.survey.stop(
                "no column is surely a stream's id",
                &format!("{fix}. If the file is of one stream, add a column with its id"),
            ),
        }
    }
}

/// The small subsets of the first few `columns`, smallest first, and each in the order of the file.
fn subsets(columns: &[usize]) -> Vec<Vec<usize>> {
    let mut subsets = vec![Vec::new()];
    for &column in columns.iter().take(CANDIDATES) {
        let grown: Vec<Vec<usize>> = subsets.iter().map(|subset| [&subset[..], &[column]].concat()).collect();
        subsets.extend(grown);
    }
    subsets.retain(|subset| (1..=MAX_PARTS).contains(&subset.len()));
    for subset in &mut subsets {
        subset.sort_unstable();
    }
    subsets.sort_by_key(Vec::len);
    subsets
}
