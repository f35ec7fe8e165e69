// The app's own copy of what its user entered. veilsum keeps only each round's totals.

import trial from "./trial.js";

const KEY = `diary:${trial.name}`;

export function read() {
  return JSON.parse(localStorage.getItem(KEY)) ?? { entries: [] };
}

export function setAge(age) {
  write({ ...read(), age });
}

export function add(entry) {
  const { age, entries } = read();
  write({ age, entries: [entry, ...entries] });
}

export function clear() {
  write(null);
}

/** Calls `listener` now, and after each change in any tab. */
export function watch(listener) {
  addEventListener("storage", () => listener(read()));
  listener(read());
}

function write(diary) {
  if (diary) localStorage.setItem(KEY, JSON.stringify(diary));
  else localStorage.removeItem(KEY);
  // A browser tells only the other tabs.
  dispatchEvent(new Event("storage"));
}
