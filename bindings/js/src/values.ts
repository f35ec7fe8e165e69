// An app's values, as the text that the WebAssembly module reads.

import { badArgument, VeilsumError } from "./errors.js";

/** Every decimal of this many digits survives a double, so further digits are only the noise of arithmetic. */
const RELIABLE_DIGITS = 15;

/** Past this many milliseconds, microseconds would overflow 64 bits. A `Date` has the same bound. */
const LATEST_TIME = 8.64e15;

export type Field = readonly [name: string, value: string];

export function fieldsOf(what: string, given: unknown): Field[] {
  if (Object.prototype.toString.call(given) !== "[object Object]") {
    throw badArgument(what, "an object of the task's names and their values");
  }
  return Object.entries(given as object).map(([name, value]) => [name, textOf(name, value)]);
}

function textOf(field: string, value: unknown): string {
  if (value === null || value === undefined) return "";
  if (typeof value === "string" || typeof value === "bigint" || typeof value === "boolean") return String(value);
  if (typeof value !== "number") {
    const hint = value instanceof Date ? "; a reading's time goes in the option `time`" : "";
    throw badArgument(field, `a number, a bigint, a string or a boolean${hint}`);
  }
  if (!Number.isFinite(value)) {
    throw new VeilsumError("not-a-number", "the value is NaN or infinite; leave it out", { field });
  }
  return String(Number.isInteger(value) ? value : Number(value.toPrecision(RELIABLE_DIGITS)));
}

/** A time in microseconds, or nothing if there is none. */
export function instantOf(field: string, time: unknown): string {
  if (time === undefined) return "";
  const milliseconds = time instanceof Date ? time.getTime() : time;
  if (typeof milliseconds !== "number" || !(Math.abs(milliseconds) <= LATEST_TIME)) {
    throw badArgument(field, "a valid Date, or milliseconds since 1970");
  }
  return String(BigInt(Math.floor(milliseconds)) * 1000n);
}

export function countOf(field: string, count: unknown, least: number): string {
  if (count === undefined) return "";
  if (typeof count !== "number" || !Number.isInteger(count) || count < least || count >= 2 ** 32) {
    throw badArgument(field, `a whole number from ${String(least)} to 2^32 - 1`);
  }
  return String(count);
}

export function flagOf(field: string, flag: unknown, otherwise: boolean): boolean {
  if (flag !== undefined && typeof flag !== "boolean") throw badArgument(field, "true or false");
  return flag ?? otherwise;
}
