import { mkdir, open, readFile, realpath, rename, unlink } from "node:fs/promises";
import { dirname, resolve } from "node:path";

import type { Bytes, LockName, Store } from "../host.js";
import { syncFolder, unlessMissing } from "./files.js";
import { Lock } from "./lock.js";

/** A state in a file that only its owner can read. Its locks are in the folder `FILE.lock`. */
export class FileStore implements Store {
  readonly #path: string;
  readonly #locks: Record<LockName, Lock>;

  private constructor(path: string) {
    this.#path = path;
    this.#locks = { state: new Lock(`${path}.lock`, "state"), exchange: new Lock(`${path}.lock`, "exchange") };
  }

  static async at(given: string): Promise<FileStore> {
    // Replacing a symbolic link would leave two copies of the state.
    const path = (await unlessMissing(realpath(given))) ?? resolve(given);
    const outermost = await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    for (let made = dirname(path); outermost && made.startsWith(outermost); made = dirname(made)) {
      await syncFolder(dirname(made));
    }
    return new FileStore(path);
  }

  async withLock<T>(name: LockName, work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    const release = await this.#locks[name].acquire(signal);
    try {
      return await work();
    } finally {
      await release();
    }
  }

  async read(): Promise<Bytes | undefined> {
    const state = await unlessMissing(readFile(this.#path));
    return state && new Uint8Array(state);
  }

  settle(): Promise<void> {
    return syncFolder(dirname(this.#path));
  }

  async write(state: Bytes | undefined): Promise<void> {
    const draft = `${this.#path}.new`;
    // A killed writer's draft goes first, so that the new file has this mode whatever that one had.
    await unlessMissing(unlink(draft));
    if (state) {
      const file = await open(draft, "wx", 0o600);
      try {
        await file.writeFile(state);
        await file.sync();
      } finally {
        await file.close();
      }
      await rename(draft, this.#path);
    } else {
      await unlessMissing(unlink(this.#path));
    }
    await this.settle();
  }
}
