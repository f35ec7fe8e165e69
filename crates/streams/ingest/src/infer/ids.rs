//! Which columns identify a stream.
//!
//! Servers see ids in the clear. That a column tells rows apart is no evidence, since readings and
//! times do so too, and nor are names that come again at time after time, since diagnoses do. It must be named as an
//! id, or join the readings to the file of streams.

use foldhash::{HashMap, HashSet};
use veilsum_common::Error;
use veilsum_common::text::quote;
use veilsum_tabular::evidence_with_unit;

use super::column::Column;
use super::dimensions;
use super::header::{self, Naming};
use super::options::{Choice, Stop};
use super::survey::Survey;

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
    /// Rows that differ from the first of their stream, time and categories.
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
    /// The columns of the dimensions.
    categories: &'a [usize],
    /// The columns that are neither plainly measures nor times, those named as ids first.
    candidates: Vec<usize>,
}

impl<'a> Ids<'a> {
    /// `others` are the columns that are not the time, a dimension or the consent.
    pub(super) fn new(
        survey: &'a Survey<'a>,
        roster: Option<&'a Survey<'a>>,
        (time, categories): (&'a [usize], &'a [usize]),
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
        Ids { survey, roster, time, categories, candidates }
    }

    /// The id's columns, or none if each file is one stream.
    pub(super) fn choose(&self) -> Result<Vec<usize>, Stop> {
        self.choose_columns()
            .or_else(|unsure| if self.may_be_files() { self.confirm_files() } else { Err(unsure.into()) })
    }

    /// Whether no column could part a file's rows into streams.
    fn may_be_files(&self) -> bool {
        let kind = self.kinds(&[]);
        let parts_rows = |&position: &usize| {
            let column = &self.survey.columns[position];
            let is_named = header::naming(&column.header) != Naming::None;
            let has_names = !column.is_numeric() || (is_named && self.divide(&[position]).has_recurring_streams());
            Some(position) != kind && has_names && self.parts_streams(&[], position)
        };
        self.roster.is_none()
            && !self.time.is_empty()
            && !self.candidates.iter().any(parts_rows)
            && self.fits(&self.divide_streams(&[], kind))
    }

    /// Files that follow each other may be one stream's, which would then pass for several.
    fn confirm_files(&self) -> Result<Vec<usize>, Stop> {
        let division = self.divide_streams(&[], None);
        if self.survey.sources.len() == 1 || 2 * division.readings >= 3 * division.times {
            return Ok(Vec::new());
        }
        let cause = "no column is a stream's id, and the files have few times in common, so they may be of one stream";
        let of_files = |options: &mut super::DraftOptions| options.streams_are_files = true;
        Err(Stop::asking(
            cause.to_owned(),
            [
                Choice::new("each file is a stream of its own", "--stream-from file_name", of_files),
                Choice::new(
                    "they are one stream, which `run` and `upload` are then told in the same way",
                    "--stream ID",
                    of_files,
                ),
            ],
        ))
    }

    /// The column that says which of several quantities each row has, if one seems to.
    fn kinds(&self, id: &[usize]) -> Option<usize> {
        let is_sure = |&position: &usize| {
            let Column { header, values, .. } = &self.survey.columns[position];
            let is_interleaved = || {
                let clashes = self.divide_streams(id, None).clashes;
                3 * clashes >= self.survey.sample.len() && self.fits(&self.divide_streams(id, Some(position)))
            };
            let has_exports = values.values().any(|value| header::names_an_export(value));
            (header::names_a_kind(header) && is_interleaved()) || (has_exports && self.parts_streams(id, position))
        };
        // A column of units also parts streams from each other, and "unit" can mean a flat.
        let has_units = |&position: &usize| {
            let column = &self.survey.columns[position];
            header::names_a_unit(&column.header)
                && column
                    .values
                    .values()
                    .all(|unit| evidence_with_unit(&format!("1 {unit}")).is_some() && unit.len() > 1)
        };
        self.names(id).find(is_sure).or_else(|| self.names(id).find(has_units))
    }

    /// A task lists the values that it splits by, and servers see which of them each row has. So only kinds that every stream
    /// has at every time are split by without a question.
    pub(super) fn confirmed_kinds(&self, id: &[usize]) -> Result<Option<usize>, Stop> {
        let Some(position) = self.kinds(id) else { return Ok(None) };
        let Column { header, values, .. } = &self.survey.columns[position];
        let [whole, split] = [None, Some(position)].map(|further| self.divide_streams(id, further));
        if split.streams == whole.streams * values.len() && 10 * split.readings >= 9 * whole.readings * values.len() {
            return Ok(Some(position));
        }
        let (name, [dimension, split, ignored]) = (quote(header), [(); 3].map(|()| header.clone()));
        Err(Stop::asking(
            format!("{name} may tell quantities apart that must not be added up"),
            [
                Choice::new(
                    "it is a category of each reading, which stays secret",
                    format!("--dimension {name}"),
                    move |options| options.dimensions.push(dimension.clone()),
                ),
                Choice::new(
                    "it names quantities that each need a measure, and servers may see each row's value of it",
                    format!("--split {name}"),
                    move |options| options.split = Some(split.clone()),
                ),
                Choice::new("it can be left out", format!("--ignore {name}"), move |options| {
                    options.ignore.push(ignored.clone())
                }),
            ],
        ))
    }

    /// A flag to try for rows that clash, as a remark in brackets, or else nothing.
    pub(super) fn suggested_dimension(&self, id: &[usize]) -> String {
        let found =
            self.names(id).take(CANDIDATES).find(|&position| self.divide_streams(id, Some(position)).clashes == 0);
        found
            .map(|position| format!(" (perhaps --dimension {})", quote(&self.survey.columns[position].header)))
            .unwrap_or_default()
    }

    /// The other columns that have a few different names.
    fn names(&self, id: &[usize]) -> impl Iterator<Item = usize> {
        self.candidates.iter().copied().filter(move |position| {
            let column = &self.survey.columns[*position];
            let has_names = column.has_names() || (header::names_a_kind(&column.header) && !column.is_numeric());
            !id.contains(position) && has_names && column.has_few_values() && column.values.len() > 1
        })
    }

    fn parts_streams(&self, id: &[usize], position: usize) -> bool {
        self.divide_streams(id, Some(position)).streams > self.divide_streams(id, None).streams
    }

    fn choose_columns(&self) -> Result<Vec<usize>, Error> {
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
        self.divide_streams(id, None)
    }

    /// Divides by `id`, or by file if that is empty, and then by any `further` column.
    fn divide_streams(&self, id: &[usize], further: Option<usize>) -> Division {
        let parts: Vec<usize> = id.iter().copied().chain(further).collect();
        let cells = |row: &'a Vec<String>, columns: &[usize]| -> Vec<&'a String> {
            columns.iter().map(|&position| &row[position]).collect()
        };
        let (mut streams, mut clashes) = (HashSet::default(), 0);
        let mut times: HashMap<Vec<&String>, HashSet<_>> = HashMap::default();
        let mut firsts: HashMap<_, &Vec<String>> = HashMap::default();
        for (row, &file) in self.survey.sample.iter().zip(&self.survey.sample_files) {
            let stream = (id.is_empty().then_some(file), cells(row, &parts));
            streams.insert(stream.clone());
            times.entry(cells(row, self.time)).or_default().insert(stream.clone());
            let first = firsts.entry((stream, cells(row, self.time), cells(row, self.categories))).or_insert(row);
            clashes += usize::from(*first != row);
        }
        let counts = || times.values().map(HashSet::len);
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
            // In an id, a category would be shown to the servers, and would let one device pass for several.
            let may_have_category = id.len() > 1
                && id.iter().any(|part| !known.contains(part) && dimensions::is_likely(&self.survey.columns[*part]));
            !has_addresses
                && !may_have_category
                && self.fits(&division)
                && division.has_recurring_streams()
                && (has_names || is_fleet)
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
            "name it with --id HEADER{}. Servers see ids in the clear, so it must not be a reading, a time or a secret, and a category of each reading takes --dimension; \
             `veilsum pseudonymize` replaces names and addresses",
            self.suggestion(&[])
        );
        match self.roster.and_then(|roster| roster.sources.first()) {
            Some(streams) => self.survey.stop(
                &format!("no column that is also in {} is surely a stream's id", streams.name()),
                &format!("give the id one header in both files, and {fix}. If each file is of one stream, add --stream-from file_name"),
            ),
            None => self.survey.stop(
                "no column is surely a stream's id",
                &format!("{fix}. If each file is of one stream, add --stream-from file_name"),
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
