//! What the words of a header say of its column.

/// Things that have readings.
const STREAM_WORDS: [&str; 23] = [
    "account",
    "channel",
    "client",
    "customer",
    "device",
    "home",
    "host",
    "house",
    "household",
    "inverter",
    "line",
    "meter",
    "participant",
    "patient",
    "person",
    "premises",
    "sensor",
    "site",
    "station",
    "stream",
    "subject",
    "user",
    "vehicle",
];

/// Words that say by themselves that a column identifies something.
const ID_WORDS: [&str; 10] = ["id", "uid", "uuid", "guid", "key", "serial", "mpan", "mprn", "imei", "identifier"];

/// Words that say so after one of [`STREAM_WORDS`].
const ID_SUFFIXES: [&str; 6] = ["no", "nr", "number", "name", "code", "ref"];

const TIME_WORDS: [&str; 20] = [
    "time",
    "timestamp",
    "datetime",
    "ts",
    "epoch",
    "date",
    "year",
    "quarter",
    "month",
    "week",
    "weekday",
    "day",
    "hour",
    "hh",
    "minute",
    "period",
    "slot",
    "interval",
    "start",
    "end",
];

const END_WORDS: [&str; 12] =
    ["end", "ending", "endtime", "enddate", "stop", "to", "until", "tot", "einde", "bis", "ende", "fin"];

const HOUR_WORDS: [&str; 8] = ["hour", "hr", "he", "uur", "stunde", "heure", "hora", "ora"];

const REGISTER_WORDS: [&str; 9] =
    ["cumulative", "register", "total", "counter", "odometer", "lifetime", "index", "meterstand", "zählerstand"];

/// Words for a column that says which quantity a row has.
const KIND_WORDS: [&str; 10] =
    ["register", "type", "kind", "direction", "flow", "obis", "field", "metric", "variable", "parameter"];

const UNIT_WORDS: [&str; 6] = ["unit", "units", "uom", "eenheid", "einheit", "unité"];

/// Words for what is fed into a grid, which must not be added to what is taken from it.
const EXPORT_WORDS: [&str; 7] =
    ["export", "generation", "injection", "injectie", "teruglevering", "einspeisung", "production"];

/// How plainly a header names a stream's id.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Naming {
    /// The header names a stream's id, as `meter_id` does.
    StreamId,
    /// As `meter` does, which could also head what a meter shows.
    Stream,
    /// As `id` and `batch_id` do, which could also identify rows or exports.
    Id,
    None,
}

pub(super) fn naming(header: &str) -> Naming {
    let words = words(header);
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let is_stream = |word: &str| STREAM_WORDS.contains(&word);
    match words[..] {
        [.., thing, last] if is_stream(thing) && (ID_WORDS.contains(&last) || ID_SUFFIXES.contains(&last)) => {
            Naming::StreamId
        }
        [.., last] if last.strip_suffix("id").is_some_and(is_stream) => Naming::StreamId,
        [.., last] if is_stream(last) => Naming::Stream,
        [.., last] if ID_WORDS.contains(&last) => Naming::Id,
        [.., "serial", last] if ID_SUFFIXES.contains(&last) => Naming::Id,
        // As in `LCLid`, but not `Grid`.
        _ if matches!(header.as_bytes(), [.., b'A'..=b'Z', b'A'..=b'Z', b'i', b'd']) => Naming::Id,
        _ => Naming::None,
    }
}

fn has_any(header: &str, wanted: &[&str]) -> bool {
    words(header).iter().any(|word| wanted.contains(&word.as_str()))
}

pub(super) fn names_a_time(header: &str) -> bool {
    has_any(header, &TIME_WORDS)
}

pub(crate) fn names_an_end(header: &str) -> bool {
    has_any(header, &END_WORDS)
}

pub(super) fn names_an_hour(header: &str) -> bool {
    has_any(header, &HOUR_WORDS)
}

pub(super) fn names_a_register(header: &str) -> bool {
    has_any(header, &REGISTER_WORDS)
}

pub(super) fn names_a_kind(header: &str) -> bool {
    has_any(header, &KIND_WORDS)
}

pub(super) fn names_a_unit(header: &str) -> bool {
    has_any(header, &UNIT_WORDS)
}

pub(super) fn names_an_export(header: &str) -> bool {
    has_any(header, &EXPORT_WORDS)
}

/// In lower case, split at anything but a letter or a digit, and before a capital that follows a small letter.
fn words(header: &str) -> Vec<String> {
    let (mut spaced, mut previous) = (String::new(), ' ');
    for character in header.chars() {
        if previous.is_lowercase() && character.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if character.is_alphanumeric() { character } else { ' ' });
        previous = character;
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}
