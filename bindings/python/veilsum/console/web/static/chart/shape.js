// Chooses a chart from a result's columns and rows.

/** The places of the columns that say which group a row is (`keys`), and of those to draw (`values`). */
export function rolesOf(columns, rows, task) {
  const ends = new Set(columns.flatMap((column) => column.interval ?? []));
  const shown = [...columns.keys()].filter((place) => !ends.has(place));
  const attributes = task.tables[0].columns.filter(({ role }) => role === "attribute").map(({ name }) => name);
  const isValue = (place) => columns[place].kind === "number" && !attributes.includes(columns[place].name);
  const values = shown.filter(isValue);
  const keys = shown.filter((place) => !isValue(place));
  const areRowsDistinct = () => new Set(rows.map((row) => keyOf(row, keys))).size === rows.length;
  // A number such as the hour is a key too, if the rows cannot be told apart without it.
  while (values.length > 1 && !columns[values[0]].interval && !areRowsDistinct()) keys.push(values.shift());
  return { keys: keys.sort((a, b) => a - b), values };
}

/**
 * What to draw of the column at `value`: `positions` along one axis, and `series` with a point or nothing for each.
 * It is null if some rows would fall on one point.
 */
export function shapeOf(columns, rows, keys, value) {
  const isTime = (place) => ["time", "date"].includes(columns[place].kind);
  const time = keys.find((place) => isTime(place) && new Set(rows.map((row) => row[place])).size > 1);
  const axis =
    time ?? keys.find((place) => columns[place].kind === "number") ?? keys.find((place) => !isTime(place)) ?? keys[0];
  const form = time !== undefined ? "lines" : columns[axis]?.kind === "number" ? "columns" : "bars";
  const others = keys.filter((place) => place !== axis);
  const drawn = form === "lines" ? rows.filter((row) => Number.isFinite(instant(row[axis]))) : rows;

  const labels = [...new Set(drawn.map((row) => row[axis]))];
  if (form === "lines") labels.sort((a, b) => instant(a) - instant(b));
  const places = new Map(labels.map((label, place) => [label, place]));
  const series = new Map();
  for (const row of drawn) {
    const key = keyOf(row, others);
    const name = others.map((place) => labelOf(row[place])).join(" · ") || columns[value].name;
    if (!series.has(key)) series.set(key, { name, points: [] });
    const { points } = series.get(key);
    if (points[places.get(row[axis])]) return null;
    points[places.get(row[axis])] = pointOf(row, columns, value);
  }
  return {
    form,
    value: columns[value].name,
    keys: keys.map((place) => columns[place].name).join(" and "),
    positions: labels.map((label) => ({ label: labelOf(label), instant: form === "lines" ? instant(label) : null })),
    series: [...series.values()],
    rowsWithoutTime: rows.length - drawn.length,
  };
}

/** A single row of several numbers, such as a histogram, has a bar for each. */
export function shapeOfRow(columns, row, values) {
  return {
    form: "bars",
    value: "Values",
    keys: "column",
    positions: values.map((place) => ({ label: columns[place].name })),
    series: [{ name: "value", points: values.map((place) => pointOf(row, columns, place)) }],
    rowsWithoutTime: 0,
  };
}

function pointOf(row, columns, place) {
  // Nearer to infinity, an axis would overflow.
  const number = (text) => (text !== null && Math.abs(Number(text)) < 1e300 ? Number(text) : null);
  const [low, high] = (columns[place].interval ?? []).map((end) => row[end]);
  const hasInterval = number(row[place]) !== null && low != null && high != null;
  return {
    value: number(row[place]),
    text: row[place] ?? "NULL",
    interval: hasInterval ? { low: Number(low), high: Number(high), texts: [low, high] } : null,
  };
}

function keyOf(row, places) {
  return JSON.stringify(places.map((place) => row[place]));
}

function labelOf(text) {
  return text === "" ? "(empty)" : (text ?? "NULL");
}

/** A time without an offset is read as UTC, so that the browser's own zone never matters. */
function instant(iso) {
  return Date.parse(/T[\d:.]+$/.test(iso) ? `${iso}Z` : iso);
}
