// What a device needs from a browser or from Node.

import type { Source } from "./types.js";

export type Bytes = Uint8Array<ArrayBuffer>;

/** `state` covers a read and its writes, and never the network. `exchange` lets one process at a time talk to the leader. */
export type LockName = "state" | "exchange";

/** One device's state, which several tabs or processes may share. */
export interface Store {
  /** Runs `work` under a lock that is freed even if its holder is killed. The signal ends only the wait. */
  withLock<T>(name: LockName, work: () => Promise<T>, signal?: AbortSignal): Promise<T>;
  read(): Promise<Bytes | undefined>;
  /** Makes sure that what another process has written is durable, as it may have been killed just before that. */
  settle?(): Promise<void>;
  /** Replaces or deletes the state, atomically and durably. */
  write(state: Bytes | undefined): Promise<void>;
  /** Calls `listener` when another tab has written. */
  watch?(listener: () => void): void;
  close?(): void;
}

export interface Reply {
  status: number;
  body: Uint8Array;
}

export interface Transport {
  post(url: string, body: Bytes, signal: AbortSignal): Promise<Reply>;
  close?(): void;
}

export interface Host {
  /** Where the package's own WebAssembly is. */
  wasm: URL;
  load(source: Extract<Source, URL | string>): Promise<Bytes>;
  store(name: string): Promise<Store>;
  /** `certificate` is the one on the leader's card, in PEM. It is empty in a profile for a public address. */
  transport(leader: URL, certificate: string): Transport;
  /** Calls `listener` whenever the network is back, until `signal` is aborted. */
  whenOnline?(listener: () => void, signal: AbortSignal): void;
}

export const MEDIA_TYPE = "application/vnd.veilsum";
