// The columns of `readings` and of the analyst's own tables. A click puts a name or a category in the editor.

import { html } from "../dom.js";
import { valueSql, valuesOf } from "../editor/tokens.js";
import { grouped } from "../format.js";
import { section, setOpen, showSearchable, warning } from "./side.js";

// The search finds the others.
const MAX_CATEGORIES = 12;

export function showTables(task, workbench) {
  const inserter = (label, text, style) => {
    const onclick = () => {
      setOpen(false);
      workbench.editor.insert(text);
    };
    return html("button", { class: style, title: `Insert ${text}`, onclick }, label);
  };

  const entry = (column, categories) =>
    html(
      "li",
      { class: "column" },
      html(
        "div",
        { class: "line" },
        inserter(column.name, column.sql, "name"),
        html("small", {}, column.role ?? column.kind),
      ),
      details(column, task).map((text) => html("p", { class: "muted" }, text)),
      categories.length > 0 &&
        html(
          "div",
          { class: "chips" },
          categories.slice(0, MAX_CATEGORIES).map((category) => inserter(category, valueSql(column, category), "chip")),
          categories.length > MAX_CATEGORIES && html("small", {}, `and ${categories.length - MAX_CATEGORIES} more`),
        ),
    );

  showSearchable("tables", (matches) => {
    const entries = (table) =>
      table.columns.flatMap((column) => {
        const isNamed = [table.name, column.name, column.role ?? ""].some(matches);
        const categories = valuesOf(column).filter((category) => isNamed || matches(category));
        return isNamed || categories.length ? [entry(column, categories)] : [];
      });
    const tables = task.tables.filter((table) => table.role !== "view");
    return [tables.map((table) => section(`Columns of ${table.name}`, entries(table))), task.problems.map(warning)];
  });
}

function details({ role, kind, range = [], buckets = [], hasVariance }, task) {
  return [
    role === "time" && task.zone,
    role && kind === "bool" && "Boolean",
    range.length > 0 && range.map(grouped).join(" to ") + (hasVariance ? ", with variance" : ""),
    buckets.length > 0 && `buckets at ${buckets.join(", ")}`,
  ].filter(Boolean);
}
