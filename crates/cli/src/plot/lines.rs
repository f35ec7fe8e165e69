//! Lines over time, or over a number such as the hour, with one for each of the other groups.

use veilsum_common::Error;
use veilsum_common::time::{DAY, Wall};
use veilsum_sql::{Cell, Kind};

use super::axis::Axis;
use super::canvas::{AXIS_COLOUR, COLOURS, Canvas, GRID_COLOUR, MARGIN, Style, WIDTH, shorten, width_of};
use super::{Roles, number};

const DASHES: [&str; 3] = ["none", "7 3", "2 3"];
const MAX_LINES: usize = COLOURS.len() * DASHES.len();

/// A numeric key with no more values than this is drawn as bars.
const MOST_BARRED_NUMBERS: usize = 12;

/// Lines with no more points than this mark each.
const MOST_DOTTED_POINTS: usize = 40;

const LEGEND_CHARS: usize = 40;
const PANEL_HEIGHT: f64 = 230.0;

struct Series<'a> {
    label: String,
    /// The series' points, in order of position.
    points: Vec<(f64, &'a [Cell])>,
}

pub(super) struct Lines<'a> {
    roles: &'a Roles<'a>,
    across: usize,
    others: Vec<usize>,
    series: Vec<Series<'a>>,
    /// Every position, once and in order.
    positions: Vec<f64>,
}

fn position(cell: &Cell) -> Option<f64> {
    match cell {
        Cell::Time(micros) | Cell::Date(micros) => Some(*micros as f64),
        _ => number(cell),
    }
}

impl<'a> Lines<'a> {
    /// `None` if the result is better drawn as bars.
    pub(super) fn of(roles: &'a Roles<'a>) -> Result<Option<Self>, Error> {
        let candidates = roles.keys.iter().filter_map(|&key| {
            let mut positions: Vec<f64> =
                roles.table.rows().iter().map(|row| position(&row[key])).collect::<Option<_>>()?;
            positions.sort_by(f64::total_cmp);
            positions.dedup();
            let is_time = !roles.table.columns()[key].kind.is_numeric();
            (positions.len() > if is_time { 1 } else { MOST_BARRED_NUMBERS }).then_some((is_time, key, positions))
        });
        let Some((_, across, positions)) = candidates.max_by_key(|(is_time, _, positions)| (*is_time, positions.len()))
        else {
            return Ok(None);
        };
        let others: Vec<usize> = roles.keys.iter().copied().filter(|&key| key != across).collect();
        let mut series: Vec<Series<'a>> = Vec::new();
        for row in roles.table.rows() {
            let label = roles.label(row, &others);
            let line = series.iter().position(|series| series.label == label).unwrap_or(series.len());
            if line == MAX_LINES {
                let cause =
                    format!("the chart would have more than {MAX_LINES} lines, one for each {}", roles.names(&others));
                return Err(Error::new(cause, "choose fewer with WHERE, or group by less"));
            }
            if line == series.len() {
                series.push(Series { label, points: Vec::new() });
            }
            series[line].points.extend(position(&row[across]).map(|position| (position, &row[..])));
        }
        for series in series.iter_mut() {
            series.points.sort_by(|one, other| one.0.total_cmp(&other.0));
        }
        // Two rows at one position mean that the query groups by something that it does not select.
        let are_functions = series.iter().all(|series| series.points.is_sorted_by(|one, next| one.0 < next.0));
        Ok(are_functions.then_some(Lines { roles, across, others, series, positions }))
    }

    /// Returns the bottom of the drawing.
    pub(super) fn draw(&self, canvas: &mut Canvas, top: f64) -> f64 {
        let mut top = if self.others.is_empty() { top } else { self.draw_legend(canvas, top) };
        let mut gaps: Vec<f64> = self.positions.windows(2).map(|pair| pair[1] - pair[0]).collect();
        gaps.sort_by(f64::total_cmp);
        let usual_gap = gaps[gaps.len() / 2];
        let (across, across_name) = self.axis_across(usual_gap);

        let axes: Vec<Axis> = self.roles.values.iter().map(|&value| self.roles.axis(value)).collect();
        let label_width =
            axes.iter().flat_map(|axis| &axis.ticks).map(|(_, label)| width_of(label)).fold(0.0, f64::max);
        let (left, right) = (MARGIN + label_width + 8.0, WIDTH - 2.0 * MARGIN);
        let x = |position: f64| across.place(position, left, right);

        for (&value, axis) in self.roles.values.iter().zip(&axes) {
            canvas.text(MARGIN, top + 20.0, Style::Heading, &shorten(&self.roles.name(value), 100));
            top += 36.0;
            let bottom = top + PANEL_HEIGHT;
            let y = |value: f64| axis.place(value, bottom, top);
            for (tick, label) in &axis.ticks {
                canvas.rule((left, y(*tick)), (right, y(*tick)), if *tick == 0.0 { AXIS_COLOUR } else { GRID_COLOUR });
                canvas.text(left - 8.0, y(*tick) + 4.0, Style::End, label);
            }
            for (tick, label) in &across.ticks {
                canvas.rule((x(*tick), bottom), (x(*tick), bottom + 5.0), AXIS_COLOUR);
                canvas.text(x(*tick), bottom + 19.0, Style::Middle, label);
            }
            canvas.text(left.midpoint(right), bottom + 38.0, Style::Middle, &across_name);
            for (series, (colour, dashes)) in self.series.iter().zip(pens()) {
                let known: Vec<(f64, f64, &[Cell])> = series
                    .points
                    .iter()
                    .filter_map(|&(at, row)| Some((at, self.roles.drawn(row, value)?, row)))
                    .collect();
                // A line stops where there is no data, and does not invent any.
                for stretch in known.chunk_by(|one, next| next.0 - one.0 < 1.5 * usual_gap) {
                    let ends = |&(at, _, row): &(f64, f64, &[Cell])| {
                        Some(self.roles.interval(row, value)?.map(|end| (x(at), y(end))))
                    };
                    draw_intervals(canvas, &stretch.iter().filter_map(ends).collect::<Vec<[(f64, f64); 2]>>(), colour);
                    let points: Vec<(f64, f64)> = stretch.iter().map(|&(at, value, _)| (x(at), y(value))).collect();
                    canvas.line(&points, colour, 1.8, dashes);
                    if points.len() == 1 || self.positions.len() <= MOST_DOTTED_POINTS {
                        for &point in points.iter() {
                            canvas.dot(point, colour);
                        }
                    }
                }
            }
            top = bottom + 48.0;
        }
        top + 8.0
    }

    fn axis_across(&self, usual_gap: f64) -> (Axis, String) {
        let (first, last) = (self.positions[0], self.positions[self.positions.len() - 1]);
        let (name, zone) = (shorten(&self.roles.name(self.across), 80), self.roles.table.zone());
        // Days are not always 24 hours long.
        let finest = (0.9 * usual_gap) as i64;
        match self.roles.table.columns()[self.across].kind {
            Kind::Time => {
                let (first, last) = (zone.wall(first as i64), zone.wall(last as i64));
                let position = |wall: Wall| if wall == last { zone.shown(wall).later() } else { zone.shown(wall).earlier() } as f64;
                (Axis::of_times(first, last, finest, position), format!("{name} ({})", zone.name()))
            }
            Kind::Date => (Axis::of_times(first as i64, last as i64, finest.max(DAY), |wall| wall as f64), name),
            _ => (Axis::between(first, last), name),
        }
    }

    fn draw_legend(&self, canvas: &mut Canvas, top: f64) -> f64 {
        let name = shorten(&self.roles.names(&self.others), LEGEND_CHARS) + ":";
        let (mut x, mut y) = (MARGIN + width_of(&name) + 8.0, top + 12.0);
        canvas.text(MARGIN, y, Style::Start, &name);
        for (series, (colour, dashes)) in self.series.iter().zip(pens()) {
            let label = shorten(&series.label, LEGEND_CHARS);
            if x + 30.0 + width_of(&label) > WIDTH - MARGIN {
                (x, y) = (MARGIN, y + 18.0);
            }
            canvas.line(&[(x, y - 4.0), (x + 24.0, y - 4.0)], colour, 2.5, dashes);
            canvas.text(x + 30.0, y, Style::Start, &label);
            x += 44.0 + width_of(&label);
        }
        y + 8.0
    }
}

/// `intervals` holds the low and the high end at each of a line's points.
fn draw_intervals(canvas: &mut Canvas, intervals: &[[(f64, f64); 2]], colour: &str) {
    match intervals {
        [] => {}
        [[low, high]] => canvas.rule(*low, *high, colour),
        _ => {
            let outline = intervals.iter().map(|[low, _]| *low).chain(intervals.iter().rev().map(|[_, high]| *high));
            canvas.band(&outline.collect::<Vec<(f64, f64)>>(), colour);
        }
    }
}

fn pens() -> impl Iterator<Item = (&'static str, &'static str)> {
    DASHES.into_iter().flat_map(|dashes| COLOURS.map(|colour| (colour, dashes)))
}
