//! Times as text, with the specifiers of DuckDB's `strftime`.

use veilsum_common::time::{self, DAY, HOUR, Instant, MINUTE, SECOND, Wall, Zone};

const DAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

/// The most characters that a specifier gives, which a zone's name may need.
pub(crate) const LONGEST_FIELD: usize = 40;

enum Piece {
    Literal(char),
    Field { letter: char, is_padded: bool },
}

fn pieces(format: &str) -> impl Iterator<Item = Piece> {
    let mut characters = format.chars().peekable();
    std::iter::from_fn(move || {
        Some(match characters.next()? {
            '%' => {
                let is_padded = characters.next_if_eq(&'-').is_none();
                // No specifier is a space, so a format that ends here is refused.
                Piece::Field { letter: characters.next().unwrap_or(' '), is_padded }
            }
            other => Piece::Literal(other),
        })
    })
}

/// `None` if the format has an unknown specifier. A time with a zone comes with that and its instant.
pub(crate) fn strftime(format: &str, wall: Wall, zoned: Option<(&Zone, Instant)>) -> Option<String> {
    let (civil, mut text) = (time::civil(wall), String::new());
    let (weekday, micros) = (i64::from(civil.weekday().to_sunday_zero_offset()), wall.rem_euclid(SECOND));
    let (day_name, month_name) = (DAYS[weekday as usize], MONTHS[civil.month() as usize - 1]);
    let week = |days_into_week: i64| (i64::from(civil.day_of_year()) + 6 - days_into_week) / 7;
    for piece in pieces(format) {
        let (letter, is_padded) = match piece {
            Piece::Field { letter, is_padded } => (letter, is_padded),
            Piece::Literal(character) => {
                text.push(character);
                continue;
            }
        };
        let digits = |number: i64, width: usize| format!("{number:00$}", if is_padded { width } else { 0 });
        text += &match letter {
            'Y' => digits(civil.year().into(), 4),
            'y' => digits(civil.year().rem_euclid(100).into(), 2),
            'G' => digits(civil.iso_week_date().year().into(), 4),
            'm' => digits(civil.month().into(), 2),
            'B' => month_name.into(),
            'b' | 'h' => month_name[..3].into(),
            'V' => digits(civil.iso_week_date().week().into(), 2),
            'U' => digits(week(weekday), 2),
            'W' => digits(week((weekday + 6) % 7), 2),
            'j' => digits(civil.day_of_year().into(), 3),
            'd' => digits(civil.day().into(), 2),
            'A' => day_name.into(),
            'a' => day_name[..3].into(),
            'w' => digits(weekday, 1),
            'u' => digits(civil.weekday().to_monday_one_offset().into(), 1),
            'H' => digits(civil.hour().into(), 2),
            'I' => digits((i64::from(civil.hour()) + 11) % 12 + 1, 2),
            'p' => if civil.hour() < 12 { "AM" } else { "PM" }.into(),
            'M' => digits(civil.minute().into(), 2),
            'S' => digits(civil.second().into(), 2),
            'g' => digits(micros / 1000, 3),
            'f' => digits(micros, 6),
            'n' => digits(micros * 1000, 9),
            'z' => offset(zoned.map_or(0, |(_, instant)| wall - instant)),
            'Z' => zoned.map_or("", |(zone, _)| zone.name()).into(),
            'c' => strftime("%x %X", wall, None)?,
            'x' => strftime("%Y-%m-%d", wall, None)?,
            'X' | 'T' => strftime("%H:%M:%S", wall, None)?,
            '%' => "%".into(),
            _ => return None,
        };
    }
    Some(text)
}

/// A length on the wall clock within which the format's text does not change.
pub(crate) fn steady_for(format: &str) -> i64 {
    let of_piece = |piece: Piece| match piece {
        Piece::Field { letter: 'g' | 'f' | 'n', .. } => 1,
        Piece::Field { letter: 'S' | 'c' | 'X' | 'T', .. } => SECOND,
        Piece::Field { letter: 'M', .. } => MINUTE,
        Piece::Field { letter: 'H' | 'I' | 'p', .. } => HOUR,
        _ => DAY,
    };
    pieces(format).map(of_piece).min().unwrap_or(DAY)
}

/// A date and a time of day, with as much of a fraction as it has.
pub(crate) fn timestamp(wall: Wall) -> Option<String> {
    Some(strftime("%c.%f", wall, None)?.trim_end_matches('0').trim_end_matches('.').into())
}

/// An offset from UTC, such as `+01` or `-03:30`.
pub(crate) fn offset(micros: i64) -> String {
    let (sign, minutes) = (if micros < 0 { '-' } else { '+' }, micros.abs() / MINUTE);
    let hours = format!("{sign}{:02}", minutes / 60);
    if minutes % 60 == 0 { hours } else { format!("{hours}:{:02}", minutes % 60) }
}
