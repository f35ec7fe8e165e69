// An answer's rows, a page at a time. The command keeps and sorts them, so nothing is asked again.

import { call } from "./api.js";
import { attempt } from "./dialog.js";
import { fill, html } from "./dom.js";
import { reasonForNull } from "./notes.js";

export function tableOf(answer, roles) {
  const { id, columns, count, pageRows } = answer;
  const ends = new Set(columns.flatMap((column) => column.interval ?? []));
  const shown = [...columns.keys()].filter((place) => !ends.has(place));
  const reason = reasonForNull(answer.notes);
  let view = { start: 0, sortBy: null, isDescending: false };

  const sort = (place) => turn({ start: 0, sortBy: place, isDescending: view.sortBy === place && !view.isDescending });
  const headers = shown.map((place) => {
    const button = html("button", { onclick: () => sort(place) }, columns[place].name);
    return html("th", { scope: "col", class: columns[place].kind }, button);
  });
  const intervalHeader = (place) =>
    columns[place].interval && html("th", { scope: "col", class: "interval" }, "95% interval");
  const head = html(
    "tr",
    {},
    shown.map((place, position) => [headers[position], intervalHeader(place)]),
  );
  const body = html("tbody", {});
  const table = html("table", {}, html("thead", {}, head), body);
  const empty = count === 0 && html("p", { class: "placeholder" }, "There are no rows. ", reason);
  const grid = html("div", { class: "grid", tabindex: 0, role: "region", "aria-label": "Rows" }, table, empty);
  const range = html("span", { class: "muted", role: "status" });
  const previous = html("button", { onclick: () => turn({ start: view.start - pageRows }) }, "Previous");
  const next = html("button", { onclick: () => turn({ start: view.start + pageRows }) }, "Next");

  function turn(change) {
    return attempt("Rows", async () => {
      const wanted = { ...view, ...change };
      const { rows } = await call("rows", { id, count: pageRows, ...wanted });
      view = wanted;
      show(rows);
    });
  }

  function show(rows) {
    const cells = (row, place) => [
      cell(row[place], columns[place].kind, roles.values.includes(place) && reason),
      columns[place].interval && intervalCell(row, place, columns[place].interval),
    ];
    fill(
      body,
      rows.map((row) =>
        html(
          "tr",
          {},
          shown.map((place) => cells(row, place)),
        ),
      ),
    );
    for (const [position, header] of headers.entries()) {
      header.ariaSort = shown[position] !== view.sortBy ? null : view.isDescending ? "descending" : "ascending";
    }
    const [first, last, all] = [view.start + 1, view.start + rows.length, count].map((n) => n.toLocaleString("en"));
    range.textContent = `Rows ${first} to ${last} of ${all}`;
    previous.disabled = view.start === 0;
    next.disabled = view.start + pageRows >= count;
    grid.scrollTop = 0;
  }

  show(answer.rows);
  const pager = count > pageRows && html("div", { class: "pager" }, range, previous, next);
  // Many browsers hide a scroll bar, and a number that is cut off looks whole.
  const cue = html("p", { class: "remark sideways", hidden: true }, "Scroll sideways to see every column →");
  const observer = new ResizeObserver(() =>
    requestAnimationFrame(() => (cue.hidden = grid.scrollWidth <= grid.clientWidth)),
  );
  for (const element of [grid, table]) observer.observe(element);
  return html("div", { class: "table-pane" }, cue, grid, pager);
}

function cell(text, kind, reason) {
  if (text === null) {
    const mark = html("span", { class: `null ${reason ? "explained" : ""}`, title: reason || null }, "NULL");
    return html("td", { class: kind }, mark);
  }
  const time = kind === "time" && text.match(/^(.+)T(.+?)([+-][\d:]+)?$/);
  const content = time ? [html("span", {}, time[1]), " ", time[2], html("span", { class: "muted" }, time[3])] : text;
  return html("td", { class: kind }, content);
}

function intervalCell(row, place, [low, high]) {
  const text = row[place] === null ? "" : row[low] === null ? "unbounded" : `${row[low]} to ${row[high]}`;
  return html("td", { class: "interval" }, text);
}
