import { VeilsumError } from "../errors.js";
import type { Bytes, LockName, Store } from "../host.js";

const DATABASE = "veilsum";
const TABLE = "devices";

/** A state in IndexedDB, under Web Locks, which a browser frees when their tab closes or crashes. */
export class IndexedDbStore implements Store {
  readonly #name: string;
  readonly #channel: BroadcastChannel;
  #database: IDBDatabase | undefined;

  constructor(name: string) {
    if (typeof indexedDB === "undefined" || !("locks" in navigator)) {
      const message = "this page lacks IndexedDB or Web Locks; serve it over HTTPS or from localhost";
      throw new VeilsumError("unsupported", message);
    }
    this.#name = name;
    this.#channel = new BroadcastChannel(`${DATABASE}:${name}`);
  }

  async withLock<T>(name: LockName, work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    return await navigator.locks.request(`${DATABASE}:${name}:${this.#name}`, signal ? { signal } : {}, work);
  }

  async read(): Promise<Bytes | undefined> {
    const table = (await this.#connect()).transaction(TABLE).objectStore(TABLE);
    const state = await resultOf<unknown>(table.get(this.#name));
    // Anything else is a damaged state, and not a missing one.
    return state === undefined ? undefined : state instanceof Uint8Array ? (state as Bytes) : new Uint8Array();
  }

  async write(state: Bytes | undefined): Promise<void> {
    const transaction = (await this.#connect()).transaction(TABLE, "readwrite", { durability: "strict" });
    const table = transaction.objectStore(TABLE);
    await new Promise((resolve, reject) => {
      transaction.oncomplete = resolve;
      transaction.onabort = () => {
        reject(transaction.error ?? new Error("the transaction was aborted"));
      };
      // Locks and IndexedDB share no order. Once a request has succeeded, the transaction has its place, so even if this
      // tab dies now, its write cannot land after the next holder of the lock has read.
      resultOf(table.count(this.#name))
        .then(() => {
          if (state) table.put(state, this.#name);
          else table.delete(this.#name);
        })
        .catch(reject);
    });
    this.#channel.postMessage(null);
  }

  watch(listener: () => void): void {
    this.#channel.onmessage = listener;
  }

  close(): void {
    this.#channel.close();
    this.#disconnect();
  }

  async #connect(): Promise<IDBDatabase> {
    if (this.#database) return this.#database;
    const request = indexedDB.open(DATABASE, 1);
    request.onupgradeneeded = () => request.result.createObjectStore(TABLE);
    const database = await resultOf(request);
    // The user has cleared the site's data, or the app deletes the database.
    database.onclose = database.onversionchange = () => {
      this.#disconnect();
    };
    return (this.#database = database);
  }

  #disconnect(): void {
    this.#database?.close();
    this.#database = undefined;
  }
}

function resultOf<T>(request: IDBRequest<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => {
      resolve(request.result);
    };
    request.onerror = () => {
      reject(request.error ?? new Error("IndexedDB failed"));
    };
  });
}
