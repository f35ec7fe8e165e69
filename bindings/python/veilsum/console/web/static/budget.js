// What each period has spent and has left, in dp mode.

import { call } from "./api.js";
import { attempt, openDialog } from "./dialog.js";
import { html, prose } from "./dom.js";
import { brief, sentence, wallClock } from "./format.js";

export function showBudget(task) {
  return attempt("Budget", async () => {
    const { periods, notes } = await call("budget");
    const row = ({ from, until, spent, left }) =>
      html(
        "tr",
        {},
        html("td", {}, until ? `${wallClock(from)} until ${wallClock(until)}` : from),
        html("td", { class: "number" }, brief(spent, "ceil")),
        html("td", { class: "number" }, brief(left)),
        html("td", {}, meter(left / task.epsilon)),
      );
    const head = html(
      "tr",
      {},
      html("th", {}, "Period"),
      ["Spent", "Left"].map((name) => html("th", { class: "number" }, name)),
      html("td", {}),
    );
    const table = html("table", {}, html("thead", {}, head), html("tbody", {}, periods.map(row)));
    const remarks = notes.map((note) => html("p", { class: "muted" }, prose(sentence(note))));
    openDialog({ title: "Budget", body: [html("div", { class: "grid", tabindex: 0 }, table), remarks] });
  });
}

/** A bar with the shares of a period's budget that are left now, and after a query. */
export function meter(left, after = left) {
  const part = (share, name) => {
    const bar = html("span", { class: name });
    bar.style.width = `${100 * share}%`;
    return bar;
  };
  return html("span", { class: "meter", "aria-hidden": "true" }, part(after, "kept"), part(left - after, "taken"));
}
