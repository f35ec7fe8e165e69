//! Horizontal bars, one for each row, which leave room for long labels.

use veilsum_common::Error;
use veilsum_common::text::thousands;

use super::canvas::{
    AXIS_COLOUR, COLOURS, Canvas, GRID_COLOUR, MARGIN, Style, WHISKER_COLOUR, WIDTH, shorten, width_of,
};
use super::{Roles, number};

const MAX_BARS: usize = 500;
const LABEL_CHARS: usize = 40;
const ROW_HEIGHT: f64 = 24.0;

/// Returns the bottom of the drawing.
pub(super) fn draw(roles: &Roles<'_>, canvas: &mut Canvas, mut top: f64) -> Result<f64, Error> {
    let rows = roles.table.rows();
    if rows.len() > MAX_BARS {
        let cause = format!("the chart would have {} bars, and the limit is {MAX_BARS}", thousands(rows.len() as u64));
        return Err(Error::new(cause, "add LIMIT, or select everything that the query groups by"));
    }
    let labels: Vec<String> = rows.iter().map(|row| shorten(&roles.label(row, &roles.keys), LABEL_CHARS)).collect();
    let figures = rows.iter().flat_map(|row| roles.values.iter().map(|&value| width_of(&roles.label(row, &[value]))));
    let left = MARGIN + labels.iter().map(|label| width_of(label)).fold(0.0, f64::max) + 12.0;
    let right = WIDTH - MARGIN - figures.fold(0.0, f64::max).min(WIDTH / 4.0) - 8.0;

    for (&value, colour) in roles.values.iter().zip(COLOURS.iter().cycle()) {
        let by = if roles.keys.is_empty() { String::new() } else { format!(" by {}", roles.names(&roles.keys)) };
        canvas.text(MARGIN, top + 20.0, Style::Heading, &shorten(&(roles.name(value) + &by), 100));
        top += 32.0;
        let bottom = top + ROW_HEIGHT * rows.len() as f64;
        let axis = roles.axis(value);
        let x = |value: f64| axis.place(value, left, right);
        for (tick, label) in &axis.ticks {
            canvas.rule((x(*tick), top), (x(*tick), bottom), if *tick == 0.0 { AXIS_COLOUR } else { GRID_COLOUR });
            canvas.text(x(*tick), bottom + 16.0, Style::Middle, label);
        }
        for (row, label) in rows.iter().zip(&labels) {
            let (zero, end) = (x(0.0), x(roles.drawn(row, value).unwrap_or(0.0)));
            canvas.text(left - 8.0, top + 16.0, Style::End, label);
            canvas.rectangle((zero.min(end), top + 4.0), (end - zero).abs(), ROW_HEIGHT - 8.0, colour);
            let interval = roles.interval(row, value);
            if let Some(ends) = interval {
                let middle = top + ROW_HEIGHT / 2.0;
                canvas.rule((x(ends[0]), middle), (x(ends[1]), middle), WHISKER_COLOUR);
                for end in ends {
                    canvas.rule((x(end), middle - 4.0), (x(end), middle + 4.0), WHISKER_COLOUR);
                }
            }
            let is_noise = number(&row[value]) != roles.drawn(row, value);
            let figure = if is_noise { "lost in the noise".into() } else { roles.label(row, &[value]) };
            let rightmost = interval.map_or(end, |[_, high]| x(high));
            canvas.text(zero.max(rightmost) + 6.0, top + 16.0, Style::Start, &figure);
            top += ROW_HEIGHT;
        }
        top += 32.0;
    }
    Ok(top)
}
