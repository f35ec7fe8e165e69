//! Which column is the time, which identify a stream, and which are attributes, dimensions or measures.

use foldhash::HashSet;
use veilsum_common::Error;
use veilsum_common::text::{fold, quote, quote_list};
use veilsum_tabular::symbol;

use super::attributes::{self, Steady};
use super::column::{Column, MAX_CATEGORIES};
use super::header::{self, Naming};
use super::ids::Ids;
use super::options::Stop;
use super::outline::Outline;
use super::survey::Survey;
use super::{DraftOptions, consent, dimensions, measures, times};
use crate::stream_id::NAME_HEADER;

pub(super) fn assign<'a>(
    survey: &Survey<'_>,
    roster: Option<&Survey<'_>>,
    options: &'a DraftOptions,
) -> Result<Outline<'a>, Stop> {
    let columns = &survey.columns;
    if survey.sample.is_empty() || roster.is_some_and(|roster| roster.columns.is_empty()) {
        return Err(survey.stop("there are no rows to draft a task from", "give a file with readings").into());
    }
    let surveys: Vec<&Survey<'_>> = roster.into_iter().chain([survey]).collect();
    check_options(&surveys, options)?;
    let mut outline = Outline::new(options);
    consent::find(&mut outline, &surveys)?;

    let given_id = survey.require(&options.id, "--id")?;
    let categories = dimensions::named(survey, options)?;
    outline.dimensions = categories.iter().map(|&own| dimensions::outline(&columns[own])).collect::<Result<_, _>>()?;
    let time = times::columns(survey, &[&given_id[..], &categories].concat(), options)?;
    (outline.zone, outline.has_slots) = (times::zone(survey, &time, options)?, survey.has_slots);
    let others: Vec<usize> =
        survey.plain_columns().filter(|position| !time.contains(position) && !categories.contains(position)).collect();
    let ids = Ids::new(survey, roster, (&time, &categories), &others);
    let id = if given_id.is_empty() && !options.streams_are_files { ids.choose()? } else { given_id };
    let headers = |positions: &[usize]| positions.iter().map(|&position| columns[position].header.clone()).collect();
    (outline.stream, outline.time) = (headers(&id), headers(&time));
    (outline.wider_id, outline.suggested_dimension) = (ids.suggestion(&id), ids.suggested_dimension(&id));
    let kinds = survey.require(options.split.as_slice(), "--split")?.pop();
    let kinds = if kinds.is_some() { kinds } else { ids.confirmed_kinds(&id)? };
    if id.is_empty() {
        let warning = "each file is one stream, and servers see its name as the id; to give another, use --stream ID";
        outline.warnings.push(warning.to_owned());
    }
    if id.len() > 1 && options.id.is_empty() {
        let parts = quote_list(&outline.stream);
        outline.warnings.push(format!(
            "only {parts} together tell the rows of one time apart; check that each combination is one device"
        ));
    }

    let is_own = |&position: &usize| roster.is_none_or(|roster| roster.find(&columns[position].header).is_none());
    let own: Vec<usize> = others.iter().copied().filter(is_own).filter(|&position| Some(position) != kinds).collect();
    let mut steady = attributes::steady(survey, &id, &own)?;
    let changes = |column: &&Column| !steady.iter().any(|steady| steady.column.header == column.header);
    outline.warnings.extend(dimensions::offer(own.iter().map(|&position| &columns[position]).filter(changes)));
    if time.is_empty() || survey.has_slots {
        let timed: Vec<&Column> = columns.iter().filter(|column| column.is_headed_by_time).collect();
        outline.measures.push(measures::of_columns("value", &timed, options));
    } else {
        let rest = own.iter().filter(|position| !id.contains(position)).map(|&position| &columns[position]);
        outline.measures = measures::of_long(rest.collect(), &steady, options);
        let measured: HashSet<&String> = outline.measures.iter().map(|measure| &measure.column).collect();
        steady.retain(|steady| !measured.contains(&steady.column.header));
    }
    if outline.measures.is_empty() {
        let fix = "give a file with a stream's id, a time and a value in each row, or count rows with --combine count";
        return Err(survey.stop("no column holds numbers to measure", fix).into());
    }
    measures::check_registers(&outline.measures, options)?;
    if let Some(kinds) = kinds {
        outline.measures = measures::split(&outline.measures, &survey.columns[kinds])?;
    }
    describe_streams(&mut outline, steady, roster)?;
    outline.name_sections();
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

/// Makes attributes of the readings' `steady` columns, and of those of the file of streams.
fn describe_streams<'a>(
    outline: &mut Outline<'_>,
    mut steady: Vec<Steady<'a>>,
    roster: Option<&'a Survey<'_>>,
) -> Result<(), Error> {
    let mut described: Vec<&Column> = steady.iter().map(|steady| steady.column).collect();
    if let Some(roster) = roster {
        let names = outline.stream.is_empty().then(|| roster.find(NAME_HEADER).unwrap_or(0));
        let positions: Vec<usize> = roster.plain_columns().filter(|&position| Some(position) != names).collect();
        let id = names.map_or_else(|| roster.require(&outline.stream, "--id"), |names| Ok(vec![names]))?;
        steady.extend(attributes::steady(roster, &id, &positions)?);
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
        return Err(Error::new(
            cause,
            "leave out its --public; an attribute of more values is written by hand, and a category of each reading takes --dimension",
        ));
    }
    described.retain(|column| !is_id(column) && !is_declared(&column.header));
    outline.wide =
        described.iter().filter_map(|column| Some((column.header.clone(), column.wide_integers()?))).collect();
    Ok(())
}
