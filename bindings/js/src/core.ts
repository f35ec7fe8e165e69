// The calls of the WebAssembly module. `wasm/calls.rs` is their other side.

import { VeilsumError } from "./errors.js";
import type { Bytes } from "./host.js";
import type { Phase, Purpose, Recorded, Status } from "./types.js";
import { type Field, instantOf } from "./values.js";

interface Exports {
  memory: WebAssembly.Memory;
  veilsum_argument(length: number): number;
  veilsum_call(): number;
}

export interface Sending {
  kind: "send";
  path: string;
  purpose: Purpose;
  body: Bytes;
}

export type Step = { kind: "store"; state: Bytes } | Sending | { kind: "sleep"; until: number | undefined };

export type CoreStatus = Omit<Status, "nextReport">;

const encoder = new TextEncoder();
const decoder = new TextDecoder();

const now = () => instantOf("now", Date.now());
const seed = () => crypto.getRandomValues(new Uint8Array(32));

/** One call's results, which are taken in order. */
class Results {
  readonly #left: Bytes[] = [];

  constructor(memory: ArrayBuffer, start: number) {
    const view = new DataView(memory);
    for (let count = view.getUint32(start, true), at = start + 4; count > 0; count--) {
      const end = at + 4 + view.getUint32(at, true);
      this.#left.push(new Uint8Array(memory.slice(at + 4, end)));
      at = end;
    }
  }

  get isEmpty(): boolean {
    return this.#left.length === 0;
  }

  bytes(): Bytes {
    return this.#left.shift() ?? new Uint8Array();
  }

  text(): string {
    return decoder.decode(this.bytes());
  }

  number(): number {
    return Number(this.text());
  }

  flag(): boolean {
    return this.text() === "true";
  }

  error(fields: readonly Field[] = []): VeilsumError {
    const [code, message, isTemporary, position] = [this.text(), this.text(), this.flag(), this.text()];
    return new VeilsumError(code, message, {
      isTemporary,
      field: position ? fields[Number(position)]?.[0] : undefined,
    });
  }
}

/** One device in memory. It does no I/O, and a call that it refuses changes nothing. */
export class Core {
  readonly #exports: Exports;

  private constructor(instance: WebAssembly.Instance) {
    this.#exports = instance.exports as unknown as Exports;
  }

  static async of(module: WebAssembly.Module): Promise<Core> {
    return new Core(await WebAssembly.instantiate(module));
  }

  leader(profile: Bytes): { url: string; certificate: string } {
    const results = this.#call(["leader", profile]);
    return { url: results.text(), certificate: results.text() };
  }

  open(profile: Bytes, state: Bytes | undefined, settings: readonly string[]): void {
    this.#call(["open", profile, String(state !== undefined), state ?? "", ...settings]);
  }

  reload(state: Bytes): void {
    this.#call(["reload", state]);
  }

  join(how: "enrol" | "rejoin", attributes: readonly Field[], consent: string, since: string): void {
    this.#call([how, now(), seed(), since, consent], attributes);
  }

  publicKey(): string {
    return Array.from(this.#call(["public-key"]).bytes(), (byte) => byte.toString(16).padStart(2, "0")).join("");
  }

  takeVoucher(text: string): void {
    this.#call(["take-voucher", text]);
  }

  record(reading: readonly Field[], time: string): Recorded {
    const results = this.#call(["record", now(), time], reading);
    return { isRounded: results.flag(), isClamped: results.flag(), isLeftOut: results.flag() };
  }

  withdraw(from: string): void {
    this.#call(["withdraw", now(), from]);
  }

  erase(): void {
    this.#call(["erase"]);
  }

  flush(): void {
    this.#call(["flush"]);
  }

  poll(): Step {
    const results = this.#call(["poll", now(), seed()]);
    const kind = results.text();
    if (kind === "store") return { kind, state: results.bytes() };
    if (kind === "send")
      return { kind, path: results.text(), purpose: results.text() as Purpose, body: results.bytes() };
    return { kind: "sleep", until: results.isEmpty ? undefined : Math.ceil(results.number() / 1000) };
  }

  /** Takes the body of the leader's reply, or the name of the reason why there is none. */
  receive(reply: Uint8Array | string): void {
    this.#call([typeof reply === "string" ? "receive-refusal" : "receive", now(), reply]);
  }

  unsaved(): Bytes | undefined {
    const results = this.#call(["unsaved"]);
    return results.isEmpty ? undefined : results.bytes();
  }

  stored(): void {
    this.#call(["stored"]);
  }

  status(): CoreStatus {
    const results = this.#call(["status"]);
    return {
      phase: results.text() as Phase,
      stream: results.text() || undefined,
      waiting: results.number(),
      recorded: results.number(),
      rounded: results.number(),
      clamped: results.number(),
      lost: results.number(),
      problem: results.isEmpty ? undefined : results.error(),
    };
  }

  #call(leading: readonly (string | Uint8Array)[], fields: readonly Field[] = []): Results {
    const exports = this.#exports;
    for (const argument of [...leading, ...fields.flat()]) {
      const bytes = typeof argument === "string" ? encoder.encode(argument) : argument;
      // Memory may grow in a call, which detaches its earlier buffer.
      const start = exports.veilsum_argument(bytes.length) >>> 0;
      new Uint8Array(exports.memory.buffer).set(bytes, start);
    }
    const start = exports.veilsum_call() >>> 0;
    const results = new Results(exports.memory.buffer, start);
    if (results.text() !== "ok") throw results.error(fields);
    return results;
  }
}
