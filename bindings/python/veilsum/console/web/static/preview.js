// What a query would cost, how wrong it may be, and what it would seal.

import { meter } from "./budget.js";
import { html, prose } from "./dom.js";
import { brief, counted, grouped, sentence, withWallClocks } from "./format.js";

const MAX_ERRORS = 3;

// By the line of EXPLAIN that says the query would be refused.
const OBSTACLES = {
  "budget left": "A period has too little budget left. Lower the epsilon, or ask about other periods.",
  "loss after": "This would pass the task's lifetime. Lower the epsilon, or ask about fewer periods.",
  operations: "This is more work than a server takes on. Narrow the filter, or ask for fewer buckets of time.",
};

/** One line of EXPLAIN. */
export function figure(preview, item) {
  return preview.lines.find((line) => line.item === item) ?? { item, value: "", meaning: "" };
}

export function previewOf(preview, task) {
  if (preview.isLocal) {
    return tiles([tile("Cost", "Free", "It asks no server, and neither spends nor seals anything.")]);
  }
  const own = task.epsilon
    ? [spending(preview), errors(preview), budget(preview, task)]
    : [sealing(preview), hiding(task)];
  return [tiles([own, work(preview)]), warnings(preview)];
}

function tiles(children) {
  return html("dl", { class: "tiles" }, children);
}

function tile(name, value, detail) {
  return html("div", {}, html("dt", {}, name), html("dd", { class: "value" }, value), html("dd", {}, detail));
}

function spending(preview) {
  if (preview.isRepeated) return tile("Cost", "Free to repeat", "Asked before: it gets the same answer.");
  if (preview.isFree) return tile("Cost", "Free", "It selects no reading.");
  const periods = figure(preview, "periods").value;
  const from = periods === "1" ? "one period" : `each of ${counted(periods, "period")}`;
  return tile("Cost", `ε ${figure(preview, "epsilon").value}`, `From ${from}.`);
}

function errors(preview) {
  const lines = preview.lines.filter((line) => line.item.startsWith("error of "));
  const entry = ({ item, value, meaning }) => {
    // The figure for a mean is the error of its sum, which must not pass for the mean's own.
    const [, part = "", rest] = meaning.match(/^(?:(in [^,:;]+)[,:;] )?(.*)$/s);
    return [
      html("dd", { class: "value" }, `± ${grouped(value)} `, html("small", {}, part)),
      html(
        "dd",
        {},
        part ? `${rest}, for ` : "",
        html("code", {}, item.replace(/^error of "?|"$/g, "")),
        part ? "." : `: ${rest}.`,
      ),
    ];
  };
  const more = lines.length > MAX_ERRORS && html("dd", {}, `The plan has ${lines.length - MAX_ERRORS} more.`);
  return (
    lines.length > 0 && html("div", {}, html("dt", {}, "Expected error"), lines.slice(0, MAX_ERRORS).map(entry), more)
  );
}

function budget(preview, task) {
  const { value: left, meaning } = figure(preview, "budget left");
  const after = meaning.match(/([\d.]+) after this query/)?.[1];
  const value = [
    brief(left),
    after && ` → ${brief(after)}`,
    meter(left / task.epsilon, (after ?? left) / task.epsilon),
  ];
  const takesLess = after && left - after < 0.99 * figure(preview, "epsilon").value;
  const detail = `Of ${task.epsilon}, in the period with least.${takesLess ? " Epsilons add up roughly in squares." : ""}`;
  return tile("Budget left", value, detail);
}

function sealing({ seals }) {
  if (!seals) return tile("Would seal", "Nothing new", "Its rounds are sealed already, or have no readings.");
  const rounds = withWallClocks(seals).replace(/^from /, "");
  const detail = "Later changes to these rounds are held until both operators admit them.";
  return tile("Would seal", rounds, detail);
}

function hiding({ minStreams }) {
  const hidden = minStreams > 1 ? `Groups of fewer than ${minStreams} streams are hidden.` : "No group is hidden.";
  return tile("Expected error", "None", hidden);
}

function work(preview) {
  const value = (item) => figure(preview, item).value;
  const seconds = Number(value("estimated time"));
  const row = (line) =>
    html(
      "tr",
      {},
      [line.item, line.value, line.meaning].map((text) => html("td", {}, text)),
    );
  const plan = html("div", { popover: "", class: "plan grid" }, html("table", {}, preview.lines.map(row)));
  const button = html("button", { type: "button", class: "link" }, "Plan");
  button.popoverTargetElement = plan;
  const size = `Up to ${counted(value("rounds"), "round")} and ${counted(value("rows"), "row")}. `;
  return tile("Work", seconds < 0.1 ? "Under 0.1 s" : `About ${Number(seconds.toPrecision(2))} s`, [
    size,
    button,
    plan,
  ]);
}

function warnings({ obstacle, hasNoReadings, isFree, notes }) {
  const remark = (text, level) => html("p", { class: `remark ${level}` }, prose(sentence(withWallClocks(text))));
  return [
    obstacle && remark(OBSTACLES[obstacle.item] ?? `${obstacle.item}: ${obstacle.meaning}`, "grave"),
    hasNoReadings &&
      !isFree &&
      remark("no stream has readings in this window, so the answer would be all noise", "warning"),
    notes
      .filter((note) => note.topic !== "rounded")
      .map((note) => remark(note.text, note.topic === "held" ? "warning" : "")),
  ];
}
