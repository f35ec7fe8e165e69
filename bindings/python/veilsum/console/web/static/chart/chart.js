// A chart with its legend, its choice of value, and the values under the pointer or the arrow keys.

import { fill, html, svg } from "../dom.js";
import { counted, grouped, wallClock } from "../format.js";
import { PLOTS } from "./plots.js";
import { rolesOf, shapeOf, shapeOfRow } from "./shape.js";

const MAX_SERIES = 10;
const MAX_POSITIONS = { lines: Infinity, columns: 400, bars: 40 };

export function chartOf(columns, rows, task) {
  const { keys, values } = rolesOf(columns, rows, task);
  if (rows.length === 1) return figureOf(shapeOfRow(columns, rows[0], values));
  const holder = html("div", {});
  const options = values.map((place) => html("option", { value: place }, columns[place].name));
  const choice = values.length > 1 && html("select", { "aria-label": "Value to draw" }, options);
  const draw = (place) => {
    const shape = shapeOf(columns, rows, keys, place);
    const isDrawable = shape !== null && shape.positions.length > 0;
    const excuse = html("p", { class: "placeholder" }, "A chart needs one row for each group.");
    fill(holder, isDrawable ? figureOf(shape, choice || shape.value) : excuse);
  };
  if (choice) {
    choice.onchange = () => {
      draw(Number(choice.value));
      choice.focus();
    };
  }
  draw(values[0]);
  return holder;
}

function figureOf(whole, valueName = whole.value) {
  const shape = { ...whole, positions: whole.positions.slice(0, MAX_POSITIONS[whole.form]) };
  shape.series = whole.series
    .slice(0, MAX_SERIES)
    .map((own) => ({ ...own, points: own.points.slice(0, shape.positions.length) }));
  const hasIntervals = shape.series.some(({ points }) => points.some(({ interval }) => interval));
  const remarks = [
    hasIntervals && `${shape.form === "lines" ? "Bands" : "Whiskers"} are 95% intervals.`,
    whole.series.length > MAX_SERIES && `These are the first ${MAX_SERIES} of ${whole.series.length} series.`,
    whole.positions.length > shape.positions.length &&
      `These are the first ${shape.positions.length} of ${whole.positions.length} groups.`,
    whole.rowsWithoutTime > 0 && `It leaves out ${counted(whole.rowsWithoutTime, "row")} without a time.`,
  ].filter(Boolean);
  const hasLegend = shape.series.length > 1;
  const legend =
    hasLegend &&
    html(
      "ul",
      { class: "legend" },
      shape.series.map(({ name }, order) => html("li", {}, swatch(order), name)),
    );
  return html(
    "figure",
    {},
    html("figcaption", {}, html("b", {}, valueName, ` by ${shape.keys}`), legend),
    plotArea(shape),
    html("p", { class: "muted" }, remarks.join(" ")),
  );
}

function plotArea(shape) {
  const cursor = svg("rect", { class: `cursor ${shape.form}` });
  const picture = svg("svg", { role: "img", "aria-label": `${shape.value} by ${shape.keys}` });
  const tip = html("div", { class: "tip", role: "status" });
  const label = "Chart. The arrow keys read its values.";
  const area = html("div", { class: "plot", tabindex: 0, role: "group", "aria-label": label }, picture, tip);
  let plot, width, current;

  function point(place) {
    current = place;
    area.classList.toggle("pointed", place !== undefined);
    if (place === undefined) return void fill(tip);
    const box = plot.cursor(place);
    for (const [name, value] of Object.entries(box)) cursor.setAttribute(name, value);
    fill(tip, valuesAt(shape, place));
    const beside = box.x > width / 2 ? box.x - tip.offsetWidth - 8 : box.x + box.width + 8;
    tip.style.left = `${Math.max(0, Math.min(beside, width - tip.offsetWidth))}px`;
    tip.style.top = `${shape.form === "bars" ? box.y + box.height : box.y}px`;
  }

  area.onpointermove = area.onpointerdown = (event) => {
    const { left, top } = area.getBoundingClientRect();
    point(plot.at({ x: event.clientX - left, y: event.clientY - top }));
  };
  area.onpointerleave = (event) => void (event.pointerType === "mouse" && point(undefined));
  area.onblur = () => point(undefined);
  area.onkeydown = (event) => {
    const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    point(Math.max(0, Math.min((current ?? -step) + step, shape.positions.length - 1)));
  };
  new ResizeObserver(() => {
    if (area.clientWidth === 0 || area.clientWidth === width) return;
    width = area.clientWidth;
    // Drawing changes the height, which an observer may not do itself.
    requestAnimationFrame(() => {
      plot = PLOTS[shape.form](shape, width);
      fill(picture, cursor, plot.marks).setAttribute("height", plot.height);
    });
  }).observe(area);
  return area;
}

function valuesAt({ form, positions, series }, place) {
  const entry = ({ name, points }, order) => {
    const { text = "no row", interval } = points[place] ?? {};
    return html(
      "div",
      {},
      html("span", {}, swatch(order), name),
      html("b", {}, grouped(text)),
      html("span", { class: "muted" }, interval?.texts.map(grouped).join(" to ")),
    );
  };
  const { label } = positions[place];
  return [html("p", {}, form === "lines" ? wallClock(label) : label), series.map(entry)];
}

function swatch(order) {
  return html("i", { class: `swatch series-${order}` });
}
