// Cuts SQL into tokens, for colours and completion. It need not be valid, or finished.

export const KEYWORDS =
  `SELECT,FROM,WHERE,GROUP BY,ORDER BY,HAVING,LIMIT,OFFSET,AS,AND,OR,NOT,IN,IS,NULL,BETWEEN,LIKE,ILIKE,
  CASE,WHEN,THEN,ELSE,END,DISTINCT,FILTER,ALL,ASC,DESC,NULLS FIRST,NULLS LAST,INTERVAL,TRUE,FALSE,WITH,JOIN,LEFT JOIN,ON,
  USING,UNION,EXCEPT,INTERSECT,OVER,PARTITION BY,ROWS,PRECEDING,FOLLOWING,CURRENT ROW,QUALIFY,ROLLUP,CUBE,VALUES,CAST,
  EXPLAIN,DESCRIBE`.split(/,\s*/);

export const FUNCTIONS =
  `SUM AVG COUNT VARIANCE STDDEV histogram approx_quantile count_if min max round floor ceil abs sqrt
  power coalesce nullif least greatest lower upper length substring lookup date_trunc time_bucket extract strftime dayname
  epoch hour minute dow isodow day week month quarter year now lag lead rank row_number`.split(/\s+/);

const KEYWORD_WORDS = new Set(KEYWORDS.flatMap((keyword) => keyword.split(" ")));

const PATTERNS = {
  comment: /--[^\n]*|\/\*[^]*?(?:\*\/|$)/,
  string: /'(?:[^']+|'')*'?/,
  name: /"(?:[^"]+|"")*"?/,
  number: /\d+(?:\.\d*)?(?:[eE][+-]?\d+)?/,
  word: /[\p{L}_][\p{L}\p{N}_]*/u,
  space: /\s+/,
  symbol: /[^]/,
};
const KINDS = Object.keys(PATTERNS);
const TOKEN = new RegExp(KINDS.map((kind) => `(${PATTERNS[kind].source})`).join("|"), "gu");

/** Each has a `kind`, its `text`, and its `start` and `end`. */
export function tokens(sql) {
  return Array.from(sql.matchAll(TOKEN), (match) => {
    const [text, start] = [match[0], match.index];
    let kind = KINDS.find((_, group) => match[group + 1] !== undefined);
    if (kind === "word" && KEYWORD_WORDS.has(text.toUpperCase())) kind = "keyword";
    else if (kind === "word" && sql[start + text.length] === "(") kind = "function";
    return { kind, text, start, end: start + text.length };
  });
}

export function literal(text) {
  return `'${text.replaceAll("'", "''")}'`;
}

/** All that a column can hold, if the task lists it. */
export function valuesOf(column) {
  return column.kind === "bool" ? ["true", "false"] : (column.categories ?? []);
}

export function valueSql(column, value) {
  return column.kind === "bool" ? value.toUpperCase() : literal(value);
}
