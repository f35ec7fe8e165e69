// Round places on an axis.

const [MINUTE, HOUR, DAY] = [60e3, 3600e3, 86400e3];
const FIXED_STEPS = [
  1e3,
  5e3,
  15e3,
  MINUTE,
  5 * MINUTE,
  15 * MINUTE,
  30 * MINUTE,
  HOUR,
  3 * HOUR,
  6 * HOUR,
  12 * HOUR,
  DAY,
  2 * DAY,
  7 * DAY,
  14 * DAY,
];
const MONTH_STEPS = [1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 12000];
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const A_MONDAY = 4 * DAY;

/** About `count` multiples of 1, 2 or 5 times a power of ten, which take in `low` and `high`. */
export function numberTicks(low, high, count) {
  // The bounds keep every step within a double's range and precision.
  const span = Math.max(high - low || 1, Math.abs(high) * 1e-9, 1e-300);
  const power = 10 ** Math.floor(Math.log10(span / count));
  const step = power * [1, 2, 5, 10].find((factor) => span / (power * factor) <= count + 1);
  const first = Math.floor(low / step);
  const last = Math.max(Math.ceil(high / step), first + 1);
  const isCompact = step >= 1000 && span * 100 > Math.abs(high);
  const notation = step < 1e-6 || step > 1e14 ? "scientific" : isCompact ? "compact" : "standard";
  const format = new Intl.NumberFormat("en", { notation, maximumSignificantDigits: 12 });
  return Array.from({ length: last - first + 1 }, (_, place) => (first + place) * step).map((value) => ({
    value,
    label: format.format(value),
  }));
}

/** At most about `count` round times on the wall clock of `positions`, whose labels are ISO times in order. */
export function timeTicks(positions, count) {
  const clocks = positions.map(({ label, instant }) => instant + offsetOf(label));
  const [start, end] = [clocks[0], clocks.at(-1)];
  const gaps = positions.slice(1).map(({ instant }, place) => instant - positions[place].instant);
  // A day is 23 hours when the clocks change.
  const least = Math.max((end - start) / count, 0.9 * gaps.reduce((a, b) => Math.min(a, b), Infinity));
  const step = FIXED_STEPS.find((fixed) => fixed >= least);
  return (step ? fixedTicks(start, end, step) : monthTicks(start, end, least)).map(({ clock, label }) => {
    const nearest = positions[clocks.findLastIndex((own) => own <= clock)];
    return { value: clock - offsetOf(nearest.label), label };
  });
}

function fixedTicks(start, end, step) {
  const ticks = [];
  for (let clock = Math.ceil((start - A_MONDAY) / step) * step + A_MONDAY; clock <= end; clock += step) {
    const date = new Date(clock);
    const time = date.toISOString().slice(11, step < MINUTE ? 19 : 16);
    ticks.push({ clock, label: clock % DAY ? time : `${date.getUTCDate()} ${MONTHS[date.getUTCMonth()]}` });
  }
  return ticks;
}

function monthTicks(start, end, least) {
  const step = MONTH_STEPS.find((months) => months * 31 * DAY >= least) ?? MONTH_STEPS.at(-1);
  const ticks = [];
  for (let month = Math.floor((new Date(start).getUTCFullYear() * 12) / step) * step; ; month += step) {
    const year = Math.floor(month / 12);
    const clock = new Date(0).setUTCFullYear(year, month % 12);
    if (!(clock <= end)) return ticks;
    if (clock >= start) ticks.push({ clock, label: step < 12 ? `${MONTHS[month % 12]} ${year}` : String(year) });
  }
}

function offsetOf(iso) {
  const [, sign, hours, minutes] = iso.match(/T.*([+-])(\d\d):(\d\d)$/) ?? [];
  return sign ? Number(`${sign}1`) * (hours * HOUR + minutes * MINUTE) : 0;
}
