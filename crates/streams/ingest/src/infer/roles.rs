//! Which column is the time, which identify a stream, and which are attributes or measures.

use veilsum_common::Error;
use veilsum_common::text::{fold, quote, quote_list};
use veilsum_common::time::Zone;
use veilsum_tabular::symbol;

use super::attributes::{self, Steady};
use super::header::{self, Naming};
use super::ids::Ids;
use super::outline::{MeasureOutline, Outline};
use super::survey::{Column, MAX_CATEGORIES, Survey};
use super::{DraftOptions, consent, times};

/// Decimals kept at most, after any zeros that every value starts with. Beyond them, exports mostly hold the noise of
/// floating point.
const MAX_DECIMALS: usize = 6;

pub(super) fn assign<'a>(
    survey: &Survey<'_>,
    roster: Option<&Survey<'_>>,
    zone: &Zone,
    options: &'a DraftOptions,
) -> Result<Outline<'a>, Error> {
    let columns = &survey.columns;
    if survey.sample.is_empty() {
        return Err(survey.stop("there are no rows to draft a task from", "give a file with readings"));
    }
    let surveys: Vec<&Survey<'_>> = roster.into_iter().chain([survey]).collect();
    check_options(&surveys, options)?;
    let mut outline = Outline::new(zone, options);
    consent::find(&mut outline, &surveys)?;

    let given_id = survey.require(&options.id, "--id")?;
    let time = times::columns(survey, &given_id, options)?;
    let others = survey.plain_columns().filter(|position| !time.contains(position)).collect::<Vec<usize>>();
    let ids = Ids::new(survey, roster, &time, &others);
    let id = if given_id.is_empty() { ids.choose()? } else { given_id };
    let headers = |positions: &[usize]| positions.iter().map(|&position| columns[position].header.clone()).collect();
    (outline.stream, outline.time) = (headers(&id), headers(&time));
    outline.wider_id = ids.suggestion(&id);
    if id.len() > 1 && options.id.is_empty() {
        let parts = quote_list(&outline.stream);
        outline.warnings.push(format!(
            "only {parts} together tell the rows of one time apart; check that each combination is one device"
        ));
    }

    let is_own = |&position: &usize| roster.is_none_or(|roster| roster.find(&columns[position].header).is_none());
    let own: Vec<usize> = others.iter().copied().filter(is_own).collect();
    let mut steady = attributes::steady(survey, &id, &own)?;
    if time.is_empty() {
        let timed: Vec<&Column> = columns.iter().filter(|column| column.is_headed_by_time).collect();
        outline.measures.push(measure("value", &timed));
    } else {
        let rest = own.iter().filter(|position| !id.contains(position)).map(|&position| &columns[position]);
        outline.measures = measures(rest.collect(), &steady, options);
        steady.retain(|steady| outline.measures.iter().all(|measure| measure.column != steady.column.header));
    }
    if outline.measures.is_empty() {
        let fix = "give a file with a stream's id, a time and a value in each row";
        return Err(survey.stop("no column holds numbers to measure", fix));
    }
    describe_streams(&mut outline, steady, roster)?;
    let all =
        others.iter().map(|&position| &columns[position]).chain(roster.into_iter().flat_map(|roster| &roster.columns));
    outline.leave_out_the_rest_of(all.filter(|column| column.policies.is_none()).map(|column| &column.header));

    outline.decimal_mark = survey.assumed_mark;
    if let Some(mark) = survey.assumed_mark {
        let mark = quote(&char::from(symbol(mark)).to_string());
        outline
            .warnings
            .push(format!("no number shows which is the decimal mark; check that decimal_mark = {mark} is right"));
    }
    Ok(outline)
}

/// Refuses a header that no file has.
fn check_options(surveys: &[&Survey<'_>], options: &DraftOptions) -> Result<(), Error> {
    let headers = || surveys.iter().flat_map(|survey| survey.headers());
    let flags =
        [("--public", &options.public[..]), ("--ignore", &options.ignore), ("--consent", options.consent.as_slice())];
    for (flag, named) in flags {
        if let Some(header) = named.iter().find(|named| headers().all(|header| fold(header) != fold(named))) {
            let cause = format!("there is no column {}; the headers are {}", quote(header), quote_list(headers()));
            return Err(Error::new(cause, format!("name the right header with {flag}")));
        }
    }
    Ok(())
}

fn measures(mut columns: Vec<&Column>, steady: &[Steady<'_>], options: &DraftOptions) -> Vec<MeasureOutline> {
    columns.retain(|column| {
        let is_id = matches!(header::naming(&column.header), Naming::StreamId | Naming::Id);
        let is_time = column.is_temporal() && header::names_a_time(&column.header);
        let is_attribute = options.public.iter().any(|header| fold(header) == fold(&column.header));
        column.is_numeric() && !is_id && !is_time && !is_attribute
    });
    // A number that never changes within a stream describes it, if streams have rows enough to tell.
    let is_steady = |column: &Column| steady.iter().any(|steady| steady.column.header == column.header);
    if !columns.iter().all(|column| is_steady(column)) {
        columns
            .retain(|column| !is_steady(column) || (column.small_integers().is_none() && !column.has_leading_zeros()));
    }
    columns.iter().map(|column| measure(&column.header, &[column])).collect()
}

/// Makes attributes of the readings' `steady` columns, and of those of the file of streams.
fn describe_streams<'a>(
    outline: &mut Outline<'_>,
    mut steady: Vec<Steady<'a>>,
    roster: Option<&'a Survey<'_>>,
) -> Result<(), Error> {
    let mut described: Vec<&Column> = steady.iter().map(|steady| steady.column).collect();
    if let Some(roster) = roster {
        let positions: Vec<usize> = roster.plain_columns().collect();
        steady.extend(attributes::steady(roster, &roster.require(&outline.stream, "--id")?, &positions)?);
        described.extend(positions.iter().map(|&position| &roster.columns[position]));
    }
    // Parts of a composite id often describe a stream, but a list of ids has no place in a public task.
    let stream = outline.stream.clone();
    let is_id = |column: &Column| {
        stream.iter().any(|id| fold(id) == fold(&column.header))
            && (stream.len() == 1 || header::naming(&column.header) != Naming::None)
    };
    steady.retain(|steady| !is_id(steady.column));
    let options = outline.options;
    attributes::declare(outline, steady, options);

    let is_declared = |header: &str| outline.attributes.iter().any(|attribute| fold(&attribute.column) == fold(header));
    if let Some(header) = options.public.iter().find(|header| !is_declared(header)) {
        let cause = format!(
            "{} is no attribute: it is the id or the time, changes within a stream, or has over {MAX_CATEGORIES} values",
            quote(header)
        );
        return Err(Error::new(cause, "leave out its --public; an attribute of more values is written by hand"));
    }
    described.retain(|column| !is_id(column) && !is_declared(&column.header));
    outline.wide =
        described.iter().filter_map(|column| Some((column.header.clone(), column.wide_integers()?))).collect();
    Ok(())
}

fn measure(header: &str, columns: &[&Column]) -> MeasureOutline {
    let whole_digits = columns.iter().map(|column| column.whole_digits).max().unwrap_or(0);
    let has_fractions = columns.iter().any(|column| column.has_separators);
    let largest = columns.iter().map(|column| column.largest).fold(0.0, f64::max);
    let leading_zeros = if largest > 0.0 { -largest.log10() as usize } else { 0 };
    let decimals =
        if has_fractions { (MAX_DECIMALS + leading_zeros).min(15usize.saturating_sub(whole_digits)) as u32 } else { 0 };
    MeasureOutline { column: header.to_owned(), decimals, range: -(1 << 62)..=1 << 62 }
}
