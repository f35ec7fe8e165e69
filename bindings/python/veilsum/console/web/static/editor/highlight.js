// SQL in colour.

import { html } from "../dom.js";
import { tokens } from "./tokens.js";

const COLOURED = new Set(["comment", "string", "number", "keyword", "function"]);

// Longer SQL would make each keystroke slow, so it is neither coloured nor completed.
export const MAX_ANALYSED = 50_000;

export function highlighted(sql) {
  if (sql.length > MAX_ANALYSED) return sql;
  return tokens(sql).map(({ kind, text }) =>
    COLOURED.has(kind) ? html("span", { class: `sql-${kind}` }, text) : text,
  );
}

export function codeBlock(sql) {
  return html("pre", { class: "code", tabindex: 0 }, highlighted(sql));
}
