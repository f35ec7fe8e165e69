// The package's entry in Node.

import { readFile } from "node:fs/promises";

import type { Device } from "./device.js";
import type { Host } from "./host.js";
import { FileStore } from "./node/store.js";
import { transportTo } from "./node/transport.js";
import { discardOn, openOn } from "./open.js";
import type { Options } from "./types.js";

export * from "./common.js";

const host: Host = {
  wasm: new URL("./veilsum.wasm", import.meta.url),
  load: async (source) => new Uint8Array(await readFile(source)),
  store: (path) => FileStore.at(path),
  transport: transportTo,
};

/** Opens the device whose state is in the file `storage`, or a new one. */
export function open(options: Options): Promise<Device> {
  return openOn(host, options);
}

/** Deletes a state's file under its lock. The servers are not told, and the device can then no longer erase its stream. */
export function discard(storage: string): Promise<void> {
  return discardOn(host, storage);
}
