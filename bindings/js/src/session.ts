// Keeps a device in memory in step with its stored state, which other tabs or processes may change.

import { Core, type CoreStatus, type Step } from "./core.js";
import { asStorageError, VeilsumError } from "./errors.js";
import type { Bytes, Store } from "./host.js";

export interface Setup {
  module: WebAssembly.Module;
  profile: Bytes;
  settings: readonly string[];
  store: Store;
}

export class Session {
  /** Called after each transaction, with the status of what is now stored. */
  onCommit: ((status: CoreStatus) => void) | undefined;
  readonly #setup: Setup;
  #core: Core | undefined;
  /** The stored state that the device in memory matches, if it is known to match any. */
  #known: { state: Bytes | undefined } | undefined;
  #mustRestart = false;
  #queue: Promise<unknown> = Promise.resolve();
  /** The changes that will share the last transaction in the queue, until that starts. */
  #batch: { changes: ((core: Core) => void)[]; done: Promise<void> } | undefined;

  constructor(setup: Setup, core: Core) {
    this.#setup = setup;
    this.#core = core;
  }

  /** Runs `change` on the latest state, and resolves once that is durable. Changes that wait together share one write. */
  async update<T>(change: (core: Core) => T): Promise<T> {
    let outcome!: { value: T } | { refusal: VeilsumError };
    const batch = (this.#batch ??= this.#newBatch());
    batch.changes.push((core) => {
      try {
        outcome = { value: change(core) };
      } catch (error) {
        if (!(error instanceof VeilsumError)) throw error;
        outcome = { refusal: error };
      }
    });
    await batch.done;
    if ("refusal" in outcome) throw outcome.refusal;
    return outcome.value;
  }

  /** Runs `prepare`, and then stores whatever the device asks to, until it has a request or sleeps. */
  advance(prepare: (core: Core) => void): Promise<Exclude<Step, { kind: "store" }>> {
    this.#batch = undefined;
    return this.#transact(async (core) => {
      prepare(core);
      for (;;) {
        const step = core.poll();
        if (step.kind !== "store") return step;
        await this.#save(core, step.state);
      }
    });
  }

  /** Has the next transaction start from the stored state alone, with no exchange under way and no pause after a failure. */
  restart(): void {
    this.#mustRestart = true;
  }

  async idle(): Promise<void> {
    await this.#queue;
  }

  #newBatch() {
    const changes: ((core: Core) => void)[] = [];
    const seal = () => {
      if (this.#batch?.changes === changes) this.#batch = undefined;
    };
    const done = this.#transact(async (core) => {
      seal();
      for (const change of changes) change(core);
      const state = core.unsaved();
      if (state) await this.#save(core, state);
    });
    return { changes, done: done.finally(seal) };
  }

  #transact<T>(work: (core: Core) => Promise<T>): Promise<T> {
    const locked = async () => {
      const core = await this.#load();
      const result = await work(core);
      this.onCommit?.(core.status());
      return result;
    };
    const done = this.#queue
      .then(() => this.#setup.store.withLock("state", locked))
      .catch((cause: unknown) => {
        // Memory may now be ahead of the storage, and must not be stored later or sent.
        this.#known = undefined;
        if (!(cause instanceof WebAssembly.RuntimeError)) throw asStorageError(cause);
        this.#core = undefined;
        throw new VeilsumError("internal", "the WebAssembly module failed; please report this", { cause });
      });
    this.#queue = done.catch(() => undefined);
    return done;
  }

  async #load(): Promise<Core> {
    const { module, profile, settings, store } = this.#setup;
    const core = (this.#core ??= await Core.of(module));
    const state = await store.read();
    const isKnown = this.#known !== undefined && isSame(this.#known.state, state);
    if (!isKnown && state) await store.settle?.();
    if (this.#mustRestart || !this.#known || (!isKnown && !state)) core.open(profile, state, settings);
    else if (!isKnown && state) core.reload(state);
    this.#known = { state };
    this.#mustRestart = false;
    return core;
  }

  async #save(core: Core, state: Bytes): Promise<void> {
    await this.#setup.store.write(state);
    this.#known = { state };
    core.stored();
  }
}

function isSame(one: Bytes | undefined, other: Bytes | undefined): boolean {
  if (!one || !other || one.length !== other.length) return one === other;
  for (let at = 0; at < one.length; at++) if (one[at] !== other[at]) return false;
  return true;
}
