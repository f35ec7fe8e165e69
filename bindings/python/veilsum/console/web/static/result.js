// An answer: its chart, its table, its notes and its download.

import { call, download } from "./api.js";
import { chartOf } from "./chart/chart.js";
import { rolesOf } from "./chart/shape.js";
import { attempt } from "./dialog.js";
import { fill, html } from "./dom.js";
import { counted } from "./format.js";
import { notesOf } from "./notes.js";
import { problem } from "./problem.js";
import { tableOf } from "./table.js";

// A table with more columns goes below the chart.
const MAX_COLUMNS_BESIDE_CHART = 4;

// Such a note says that the figures themselves are out of date, so it goes above them.
const isHeld = (note) => note.topic === "held";

export function resultOf(answer, task) {
  const roles = rolesOf(answer.columns, answer.rows, task);
  const isPlan = answer.columns.map((column) => column.name).join() === "item,value,meaning";
  const hasChart =
    !isPlan && answer.count > 0 && roles.values.length > 0 && (answer.count > 1 || roles.values.length > 1);
  const intervals = answer.columns.filter((column) => column.interval).length;
  const isBeside = hasChart && answer.columns.length - intervals <= MAX_COLUMNS_BESIDE_CHART;
  const save = () => attempt("Download CSV", () => download("csv", { id: answer.id }, "result.csv"));
  const hasTimes = answer.columns.some((column) => column.kind === "time");
  return html(
    "div",
    { class: "card" },
    html(
      "div",
      { class: "toolbar" },
      html("h2", {}, "Result"),
      html("span", { class: "muted" }, counted(answer.count, "row"), hasTimes && ` · times in ${task.zone}`),
      html("span", { class: "badge outdated-badge" }, "The query has changed since"),
      html("span", { class: "spacer" }),
      html("button", { onclick: save }, "Download CSV"),
    ),
    notesOf(answer.notes.filter(isHeld)),
    html(
      "div",
      { class: `panes ${isBeside ? "beside" : ""}` },
      hasChart && chartPane(answer, task),
      tableOf(answer, roles),
    ),
    notesOf(answer.notes.filter((note) => !isHeld(note))),
  );
}

function chartPane(answer, task) {
  const pane = html("div", { class: "chart-pane" });
  const draw = ({ rows }) => fill(pane, chartOf(answer.columns, rows, task));
  if (answer.count > answer.maxRows) {
    fill(pane, html("p", { class: "placeholder" }, `A chart takes up to ${counted(answer.maxRows, "row")}.`));
  } else if (answer.count > answer.rows.length) {
    call("rows", { id: answer.id, start: 0, count: answer.count }).then(draw, (error) => fill(pane, problem(error)));
  } else {
    draw(answer);
  }
  return pane;
}
