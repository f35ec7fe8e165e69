// Draws a shape as SVG. Each plot gives its `marks`, its `height`, the `cursor` for a position, and the position `at` a point.

import { svg } from "../dom.js";
import { numberTicks, timeTicks } from "./ticks.js";

const HEIGHT = 300;
const CHARACTER_WIDTH = 6.6;
const MAX_DOTTED_POSITIONS = 40;

export const PLOTS = { lines, columns, bars };

function lines({ positions, series }, width) {
  const { left, right, top, bottom, y, axis } = upright(series, width, false);
  const x = scale(positions[0].instant, positions.at(-1).instant, left + 10, right - 10);
  const xs = positions.map(({ instant }) => x(instant));
  // A time that has no row at all, such as a hidden one, leaves a gap too.
  const steps = xs
    .slice(1)
    .map((own, place) => own - xs[place])
    .sort((a, b) => a - b);
  const reach = 1.5 * steps[(steps.length - 1) >> 1];
  const path = (places, level) =>
    places.map((place) => `${xs[place].toFixed(1)},${y(level(place)).toFixed(1)}`).join(" ");

  const band = ({ points }) =>
    runs(xs, reach, (place) => points[place]?.interval).map((run) => {
      const edges = [
        path(run, (place) => points[place].interval.high),
        path(run.toReversed(), (place) => points[place].interval.low),
      ];
      return svg("polygon", { class: run.length > 1 ? "band" : "whisker", points: edges.join(" ") });
    });
  const line = ({ points }) =>
    runs(xs, reach, (place) => points[place]?.value != null).map((run) => [
      svg("polyline", { class: "line", points: path(run, (place) => points[place].value) }),
      (run.length === 1 || xs.length <= MAX_DOTTED_POSITIONS) &&
        run.map((place) => svg("circle", { class: "dot", cx: xs[place], cy: y(points[place].value), r: 2.75 })),
    ]);
  const ticks = timeTicks(positions, Math.max(2, (right - left) / 72)).map(({ value, label }) => [
    svg("line", { class: "rule", x1: x(value), x2: x(value), y1: bottom, y2: bottom + 5 }),
    text(label, x(value), bottom + 17, "middle"),
  ]);
  return {
    height: HEIGHT,
    marks: [axis, ticks, coloured(series, band), coloured(series, line)],
    cursor: (place) => ({ x: xs[place] - 1, y: top, width: 2, height: bottom - top }),
    at: (pointer) => nearest(xs, pointer.x),
  };
}

function columns({ positions, series }, width) {
  const { left, right, top, bottom, y, axis } = upright(series, width, true);
  const slot = (right - left) / positions.length;
  const xs = positions.map((_, place) => left + slot * (place + 0.5));
  const every = Math.ceil((widthOf(positions) + 12) / slot);
  const labels = positions.map(
    ({ label }, place) => place % every === 0 && text(label, xs[place], bottom + 17, "middle"),
  );
  const thickness = Math.min(48, (slot * 0.76) / series.length);
  return {
    height: HEIGHT,
    marks: [axis, labels, barMarks(series, xs, thickness, (across, level) => `${across},${y(level)}`)],
    cursor: (place) => ({ x: xs[place] - slot / 2, y: top, width: slot, height: bottom - top }),
    at: (pointer) => nearest(xs, pointer.x),
  };
}

function bars({ positions, series }, width) {
  const left = Math.min(widthOf(positions) + 14, width * 0.38);
  const ticks = numberTicks(...extent(series, true), Math.max(2, Math.floor((width - left) / 110)));
  const x = scale(ticks[0].value, ticks.at(-1).value, left, width - 8 - widthOf(ticks) / 2);
  const thickness = Math.max(10, Math.min(32, 170 / (positions.length * series.length)));
  const slot = thickness * series.length + Math.max(10, thickness / 2);
  const ys = positions.map((_, place) => 4 + slot * (place + 0.5));
  const bottom = 4 + slot * positions.length;
  const axis = ticks.map(({ value, label }) => [
    svg("line", { class: value === 0 ? "zero" : "rule", x1: x(value), x2: x(value), y1: 4, y2: bottom }),
    text(label, x(value), bottom + 14, "middle"),
  ]);
  const room = Math.floor((left - 12) / CHARACTER_WIDTH);
  const cut = (label) => (label.length > room ? `${label.slice(0, room - 1)}…` : label);
  const labels = positions.map(({ label }, place) => text(cut(label), left - 8, ys[place], "end"));
  return {
    height: bottom + 26,
    marks: [axis, labels, barMarks(series, ys, thickness, (across, level) => `${x(level)},${across}`)],
    cursor: (place) => ({ x: 0, y: ys[place] - slot / 2, width, height: slot }),
    at: (pointer) => nearest(ys, pointer.y),
  };
}

/** The frame of a plot whose values go up. */
function upright(series, width, startsAtZero) {
  const ticks = numberTicks(...extent(series, startsAtZero), 5);
  const [left, right, top, bottom] = [widthOf(ticks) + 12, width - 14, 10, HEIGHT - 28];
  const y = scale(ticks[0].value, ticks.at(-1).value, bottom, top);
  const axis = ticks.map(({ value, label }) => [
    svg("line", { class: value === 0 ? "zero" : "rule", x1: left, x2: right, y1: y(value), y2: y(value) }),
    text(label, left - 8, y(value), "end"),
  ]);
  return { left, right, top, bottom, y, axis };
}

/** Bars side by side about each centre, with whiskers. `at` gives the coordinates of a level, either way up. */
function barMarks(series, centres, thickness, at) {
  const [half, cap] = [thickness * 0.46, Math.min(4, thickness / 4)];
  return coloured(series, ({ points }, order) =>
    points.map(({ value, interval }, place) => {
      if (value === null) return null;
      const middle = centres[place] + thickness * (order - (series.length - 1) / 2);
      const corners = [at(middle - half, 0), at(middle - half, value), at(middle + half, value), at(middle + half, 0)];
      const end = (level) => `M${at(middle - cap, level)}L${at(middle + cap, level)}`;
      const whisker = ({ low, high }) => `M${at(middle, low)}L${at(middle, high)}${end(low)}${end(high)}`;
      return [
        svg("polygon", { class: "bar", points: corners.join(" ") }),
        interval && svg("path", { class: "whisker", d: whisker(interval) }),
      ];
    }),
  );
}

function coloured(series, draw) {
  return series.map((own, order) => svg("g", { class: `series-${order}` }, draw(own, order)));
}

/** The stretches of consecutive places that pass `test`, and are each within `reach` of the one before. */
function runs(xs, reach, test) {
  const found = [];
  for (const place of xs.keys()) {
    if (!test(place)) continue;
    if (found.at(-1)?.at(-1) === place - 1 && xs[place] - xs[place - 1] <= reach) found.at(-1).push(place);
    else found.push([place]);
  }
  return found;
}

function extent(series, startsAtZero) {
  const points = series.flatMap((own) => own.points).filter(({ value }) => value !== null);
  const levels = points.flatMap(({ value, interval }) => (interval ? [value, interval.low, interval.high] : [value]));
  const start = startsAtZero ? 0 : (levels[0] ?? 0);
  const [low, high] = [Math.min, Math.max].map((pick) => levels.reduce((a, b) => pick(a, b), start));
  return low === high ? [Math.min(0, low), Math.max(0, high)] : [low, high];
}

function scale(low, high, from, to) {
  return (value) => from + ((value - low) / (high - low || 1)) * (to - from);
}

function nearest(coordinates, target) {
  return coordinates.reduce(
    (best, own, place) => (Math.abs(own - target) < Math.abs(coordinates[best] - target) ? place : best),
    0,
  );
}

function widthOf(labelled) {
  return CHARACTER_WIDTH * Math.max(...labelled.map(({ label }) => label.length));
}

function text(content, x, y, anchor) {
  return svg("text", { x, y, "text-anchor": anchor }, content);
}
