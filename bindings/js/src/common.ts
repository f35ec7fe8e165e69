// What the entries for browsers and for Node both export.

export type { Device } from "./device.js";
export { type ErrorCode, VeilsumError } from "./errors.js";
export type * from "./types.js";
