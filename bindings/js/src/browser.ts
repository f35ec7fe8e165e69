// The package's entry in a browser.

import { IndexedDbStore } from "./browser/store.js";
import type { Device } from "./device.js";
import { type Host, MEDIA_TYPE } from "./host.js";
import { discardOn, openOn } from "./open.js";
import type { Options } from "./types.js";

export * from "./common.js";

const host: Host = {
  // Bundlers know this form, and copy the file.
  wasm: new URL("./veilsum.wasm", import.meta.url),

  async load(source) {
    const response = await fetch(source);
    if (!response.ok) throw new Error(`the status is ${String(response.status)}`);
    return new Uint8Array(await response.arrayBuffer());
  },

  store: (name) => Promise.resolve(new IndexedDbStore(name)),

  transport: () => ({
    async post(url, body, signal) {
      const response = await fetch(url, {
        method: "POST",
        headers: { "content-type": MEDIA_TYPE },
        body,
        signal,
        credentials: "omit",
        referrerPolicy: "no-referrer",
        redirect: "error",
      });
      return { status: response.status, body: new Uint8Array(await response.arrayBuffer()) };
    },
  }),

  whenOnline(listener, signal) {
    addEventListener("online", listener, { signal });
  },
};

/** Opens the device that `storage` names in IndexedDB, or a new one. */
export function open(options: Options): Promise<Device> {
  return openOn(host, options);
}

/** Deletes a state that cannot be opened. The servers are not told, and the device can then no longer erase its stream. */
export function discard(storage: string): Promise<void> {
  return discardOn(host, storage);
}
