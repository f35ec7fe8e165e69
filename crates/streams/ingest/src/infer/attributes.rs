//! Which columns become attributes, and what a public task may say of their values.

use foldhash::{HashMap, HashSet};
use veilsum_common::Error;
use veilsum_common::text::{fold, quote_list};
use veilsum_tabular::Source;
use veilsum_task::{Domain, truth};

use super::DraftOptions;
use super::column::Column;
use super::header::{self, Naming};
use super::outline::{AttributeOutline, Outline};
use super::survey::{self, Survey};
use crate::limits;

/// The most combinations that drafted attributes make, which keeps every query quick.
const MAX_COMBINATIONS: usize = 4096;

/// A value is listed if a tenth of the streams have it, but with these bounds on that number.
const ENOUGH_STREAMS: usize = 10;
const LEAST_STREAMS: usize = 4;

/// A range whose end is rare is widened to a multiple of this.
const ROUND_BOUND: i64 = 10;

/// A column that has few values, and one for each stream.
pub(super) struct Steady<'a> {
    pub(super) column: &'a Column,
    /// How many streams have each of the column's values.
    holders: Vec<usize>,
    /// How many must have one for it to be listed.
    enough: usize,
}

/// The steady ones among the columns at `positions`.
pub(super) fn steady<'a>(survey: &'a Survey<'_>, id: &[usize], positions: &[usize]) -> Result<Vec<Steady<'a>>, Error> {
    let few: Vec<usize> =
        positions.iter().copied().filter(|&position| survey.columns[position].has_few_values()).collect();
    let numbering = |&position: &usize| survey.columns[position].values.keys().map(String::as_str).zip(0..).collect();
    let numbers: Vec<HashMap<&str, u8>> = few.iter().map(numbering).collect();
    let mut is_steady = vec![true; few.len()];
    let mut streams: HashMap<Vec<String>, Vec<Option<u8>>> = HashMap::default();
    let (mut counted_streams, bytes) = (0, survey.sources.iter().map(Source::size).sum());
    for (file, source) in survey.sources.iter().enumerate() {
        let ((mut sheet, places), name) =
            (survey.open(file)?, source.stream().map(str::to_owned).or_else(|| source.stem()));
        // Ids and attributes alone come in such long runs that a real file would pass the limit on those.
        sheet.keep_only(places.iter().flatten().copied());
        while is_steady.contains(&true) && sheet.advance()? {
            let text = |position: usize| survey::text(&sheet, places[position]);
            let mut values = Vec::with_capacity(few.len());
            for ((&position, numbers), &is_steady) in few.iter().zip(&numbers).zip(&is_steady) {
                values.push(if is_steady { numbers.get(fold(&text(position)?).as_str()).copied() } else { None });
            }
            let mut stream: Vec<String> = id.iter().map(|&position| text(position)).collect::<Result<_, _>>()?;
            stream.extend(name.clone().filter(|_| id.is_empty()));
            if let Some(first) = streams.get(&stream) {
                for ((is_steady, first), value) in is_steady.iter_mut().zip(first).zip(&values) {
                    *is_steady &= first == value;
                }
            } else {
                counted_streams += limits::counted_streams(stream.iter().map(String::len).sum());
                limits::STREAMS.check(counted_streams, bytes).map_err(|problem| problem.at(source.name()))?;
                streams.insert(stream, values);
            }
        }
    }

    let enough = (streams.len() / 10).clamp(LEAST_STREAMS, ENOUGH_STREAMS);
    let count = |(index, &position): (usize, &usize)| {
        let column = &survey.columns[position];
        let mut holders = vec![0; column.values.len()];
        for value in streams.values().filter_map(|values| values[index]) {
            holders[usize::from(value)] += 1;
        }
        Steady { column, holders, enough }
    };
    Ok(few.iter().enumerate().filter(|&(index, _)| is_steady[index]).map(count).collect())
}

impl Steady<'_> {
    /// How many streams have false and true, if the column has both and nothing else. Letters may be grades and 0 and 1 may be
    /// counts, so those need a header such as `has_solar` or `is_rural`.
    fn holders_by_truth(&self) -> Option<[usize; 2]> {
        let header = fold(&self.column.header);
        let is_question = matches!(header.split(['_', ' ', '-']).next(), Some("is" | "has"));
        let mut holders = [0, 0];
        for (value, count) in self.column.values.keys().zip(&self.holders) {
            let is_word = ["true", "false", "yes", "no"].contains(&value.as_str());
            holders[usize::from(truth(value).filter(|_| is_word || is_question)?)] += count;
        }
        (!holders.contains(&0)).then_some(holders)
    }

    /// The column's domain and that domain's size, unless it would tell on a few streams.
    fn domain(&self, is_public: bool) -> Option<(Domain, usize)> {
        let Steady { column, holders, enough } = self;
        let is_common = |holders: usize| is_public || holders >= *enough;
        // One customer may have many meters.
        let is_personal =
            column.has_addresses() || matches!(header::naming(&column.header), Naming::StreamId | Naming::Id);
        if is_personal && !is_public {
            return None;
        }
        if let Some(holders) = self.holders_by_truth() {
            return holders.into_iter().all(is_common).then(|| (Domain::booleans(), holders.len()));
        }
        let Some((low, high)) = column.small_integers() else {
            let values: Vec<String> = column.values.values().cloned().collect();
            return holders.iter().copied().all(is_common).then_some((Domain::Categories(values), holders.len()));
        };
        let is_rare = |bound: i64| {
            let position = column.values.keys().position(|value| *value == bound.to_string());
            !is_common(position.map_or(0, |position| holders[position]))
        };
        let round_below = |bound: i64| bound.div_euclid(ROUND_BOUND) * ROUND_BOUND;
        let low = if is_rare(low) { round_below(low) } else { low };
        let high = if is_rare(high) { round_below(high) + ROUND_BOUND } else { high };
        is_common(holders.iter().sum()).then_some((Domain::Integers(low..=high), (high - low) as usize + 1))
    }
}

/// Declares the columns with the fewest values, for as long as their combinations stay few.
pub(super) fn declare(outline: &mut Outline<'_>, mut columns: Vec<Steady<'_>>, options: &DraftOptions) {
    let is_public = |column: &Column| options.public.iter().any(|header| fold(header) == fold(&column.header));
    columns.retain(|Steady { column, .. }| {
        let has_fractions = column.is_numeric() && column.has_separators;
        is_public(column) || (column.wide_integers().is_none() && !has_fractions)
    });
    // A column with one value, or one that repeats another, tells no more streams apart.
    let mut seen = HashSet::default();
    columns.sort_by_cached_key(|&Steady { column, .. }| {
        (!is_public(column), column.values.len() == 1 || !seen.insert(&column.debuts), column.values.len())
    });
    let (mut combinations, mut withheld) = (1usize, Vec::new());
    for steady in &columns {
        let (header, is_public) = (&steady.column.header, is_public(steady.column));
        let Some((domain, size)) = steady.domain(is_public) else {
            withheld.push(header);
            continue;
        };
        let more = combinations.saturating_mul(size + 1);
        if more <= MAX_COMBINATIONS || is_public {
            combinations = more;
            outline.attributes.push(AttributeOutline { name: String::new(), column: header.clone(), domain });
        }
    }
    if !withheld.is_empty() {
        outline.warnings.push(format!(
            "left out, as listing their values could tell on a few streams: {}. If a column's values are no secret, \
             as with a list of regions, name it with --public HEADER",
            quote_list(withheld)
        ));
    }
}
