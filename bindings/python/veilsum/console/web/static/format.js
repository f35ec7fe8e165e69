// Words and figures for people. Cells arrive as text, and a table shows every digit of them.

export function counted(count, noun) {
  return `${Number(count).toLocaleString("en")} ${noun}${Number(count) === 1 ? "" : "s"}`;
}

/** One of the command's messages, which have no capital and no full stop. */
export function sentence(text) {
  return text.charAt(0).toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");
}

/** With thousands set apart, and every digit kept. */
export function grouped(digits) {
  return digits.replace(/^-?\d{4,}/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));
}

/** An epsilon in three digits. What is left is rounded down, and what is spent up, so neither promises too much. */
export function brief(epsilon, roundingMode = "floor") {
  return new Intl.NumberFormat("en", { maximumSignificantDigits: 3, roundingMode }).format(epsilon);
}

/** An ISO time on its own wall clock, which is the task's, without the parts that are zero. */
export function wallClock(iso) {
  return iso
    .replace(/[+-]\d\d:\d\d$/, "")
    .replace(/T00:00:00$/, "")
    .replace(/(T\d\d:\d\d):00$/, "$1")
    .replace("T", " ");
}

export function withWallClocks(text) {
  return text.replace(/\d{4}-\d\d-\d\dT[\d:]{8}[+-]\d\d:\d\d/g, wallClock);
}
