// What could be typed at the caret.

import { FUNCTIONS, KEYWORDS, literal, tokens, valueSql, valuesOf } from "./tokens.js";

const MAX_OPTIONS = 50;
const WORDS = ["word", "keyword", "function", "name"];

/** The `options`, and the `start` and `end` of the text that they replace. Unless `isAsked`, that must have begun. */
export function completions(sql, caret, task, isAsked) {
  const all = tokens(sql);
  const place = all.findIndex((token) => token.start < caret && caret <= token.end);
  const token = all[place];
  const before = all.slice(0, place + 1).filter(({ kind }) => kind !== "space" && kind !== "comment");
  if (token?.kind === "string") return categories(token, caret, before, task);
  if (WORDS.includes(token?.kind)) {
    const typed = sql.slice(token.start, caret).replace(/^"/, "");
    const end = token.kind === "name" && !isClosed(token) ? caret : token.end;
    const options = truthValues(before.slice(0, -1), task) ?? words(before.at(-2), task);
    // After an alias or a whole word, Enter is meant as a new line.
    const known = [...options.map(({ label }) => label), ...all.filter((own) => own !== token).map(({ text }) => text)];
    const isWhole = known.some((word) => word.toLowerCase() === typed.toLowerCase());
    const isUnwanted = isWhole || typed.length < 2 || /^as$/i.test(before.at(-2)?.text);
    return matching(isUnwanted && !isAsked ? [] : options, typed, token.start, end);
  }
  const options = truthValues(before, task) ?? words(before.at(-1), task);
  return matching(isAsked && token?.kind !== "comment" ? options : [], "", caret, caret);
}

/** TRUE and FALSE, and then the other words, if `before` ends as `solar =` does. */
function truthValues(before, task) {
  const column = /^(=|is)$/i.test(before.at(-1)?.text) && columnOf(before.at(-2), task);
  if (column?.kind !== "bool") return null;
  const own = valuesOf(column).map((value) => valueSql(column, value));
  const others = words(before.at(-1), task).filter(({ label }) => !own.includes(label));
  return [...own.map((text) => ({ label: text, text, kind: column.name })), ...others];
}

function columnOf(token, task) {
  const name = token?.text.replace(/^"|"$/g, "").replaceAll('""', '"').toLowerCase();
  return task.tables[0].columns.find((own) => own.name.toLowerCase() === name);
}

/** Those of the nearest column before the string, as in `tariff = '` and `tariff IN ('flat', '`. */
function categories(token, caret, before, task) {
  const subject = before.findLast(({ kind }) => kind === "word" || kind === "name");
  const column = columnOf(subject, task);
  const isPast = isClosed(token) && caret === token.end;
  const options = (isPast ? [] : (column?.categories ?? [])).map((label) => ({
    label,
    text: literal(label),
    kind: column.name,
  }));
  const typed = token.text.slice(1, caret - token.start).replaceAll("''", "'");
  // A quote that was just opened seems to run on to the next one, so only what is surely its own is replaced.
  const rest = token.text.slice(caret - token.start);
  return matching(options, typed, token.start, /^[\p{L}\p{N}_-]*'$/u.test(rest) ? token.end : caret);
}

function isClosed({ text }) {
  return text.split(text[0]).length % 2 === 1;
}

function words(previous, task) {
  const tables = task.tables.map(({ name, sql, role }) => ({
    label: name,
    text: sql,
    kind: role === "view" ? role : "table",
  }));
  if (/^(from|join)$/i.test(previous?.text)) return tables;
  const columns = task.tables.flatMap((table) =>
    table.columns.map(({ name, sql, role }) => ({ label: name, text: sql, kind: role ?? `in ${table.name}` })),
  );
  return [
    ...columns.filter((column, place) => columns.findIndex(({ label }) => label === column.label) === place),
    ...KEYWORDS.map((label) => ({ label, text: label, kind: "keyword" })),
    ...FUNCTIONS.map((label) => ({ label, text: `${label}(`, kind: "function" })),
    ...tables,
  ];
}

function matching(options, typed, start, end) {
  const prefix = typed.toLowerCase();
  const found = options.filter(({ label }) => label.toLowerCase().startsWith(prefix));
  return { options: found.slice(0, MAX_OPTIONS), start, end };
}
