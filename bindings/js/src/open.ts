// Puts a device together from a host's parts.

import { Core } from "./core.js";
import type { Send } from "./courier.js";
import { Device } from "./device.js";
import { asStorageError, badArgument, messageOf, VeilsumError } from "./errors.js";
import type { Bytes, Host, Store } from "./host.js";
import { ask, leaderAt } from "./leader.js";
import { Session } from "./session.js";
import type { Options, Source } from "./types.js";
import { countOf, flagOf } from "./values.js";

/** The package's own module is compiled once, for any number of devices. */
let ownModule: Promise<WebAssembly.Module> | undefined;

export async function openOn(host: Host, options: Options | undefined): Promise<Device> {
  if (!options) throw badArgument("options", "an object with `profile` and `storage`");
  const { onStatus, onRequest } = options;
  for (const [name, callback] of Object.entries({ onStatus, onRequest })) {
    if (callback !== undefined && typeof callback !== "function") throw badArgument(name, "a function");
  }
  const isScheduled = flagOf("scheduled", options.scheduled, true);
  const hasBackground = flagOf("background", options.background, true);
  const keepsAlive = flagOf("keepAlive", options.keepAlive, false);
  const settings = [
    String(isScheduled),
    countOf("roundsPerUpload", options.roundsPerUpload, 1),
    countOf("keptRounds", options.keptRounds, 0),
    countOf("capacity", options.capacity, 1),
  ];
  const [profile, module] = await Promise.all([
    bytesOf(host, "profile", options.profile),
    moduleOf(host, options.wasm),
  ]);
  const core = await Core.of(module);
  const card = core.leader(profile);
  const leader = leaderAt(options.leader ?? card.url);

  const [transport, closing] = [host.transport(leader, card.certificate), new AbortController()];
  const send: Send = ({ path, purpose, body }) => {
    const url = leader.href.replace(/\/$/, "") + path;
    if (onRequest) queueMicrotask(onRequest.bind(undefined, { url, purpose, body: body.slice() }));
    return ask(transport, url, body, closing.signal);
  };
  const store = await storeOf(host, options.storage);
  try {
    const session = new Session({ module, profile, settings, store }, core);
    const status = await session.update((opened) => opened.status());
    const parts = { host, store, transport, session, status, closing, send };
    return new Device({ ...parts, isScheduled, hasBackground, keepsAlive, onStatus });
  } catch (error) {
    store.close?.();
    throw error;
  }
}

export async function discardOn(host: Host, storage: string): Promise<void> {
  const store = await storeOf(host, storage);
  try {
    await store.withLock("state", () => store.write(undefined));
  } catch (error) {
    throw asStorageError(error);
  } finally {
    store.close?.();
  }
}

async function storeOf(host: Host, storage: unknown): Promise<Store> {
  if (typeof storage !== "string" || !storage) throw badArgument("storage", "a name, or in Node a file's path");
  try {
    return await host.store(storage);
  } catch (error) {
    throw asStorageError(error);
  }
}

function moduleOf(host: Host, source: Source | undefined): Promise<WebAssembly.Module> {
  if (source !== undefined) return compile(host, source);
  return (ownModule ??= compile(host, host.wasm).catch((error: unknown) => {
    ownModule = undefined;
    throw error;
  }));
}

async function compile(host: Host, source: Source): Promise<WebAssembly.Module> {
  const bytes = await bytesOf(host, "wasm", source);
  try {
    return await WebAssembly.compile(bytes);
  } catch (cause) {
    const fix = "give the URL of veilsum.wasm as the option `wasm`, and allow 'wasm-unsafe-eval' in any script-src";
    throw new VeilsumError("unsupported", `the WebAssembly does not compile: ${messageOf(cause)}; ${fix}`, { cause });
  }
}

async function bytesOf(host: Host, field: string, source: unknown): Promise<Bytes> {
  if (source instanceof Uint8Array) return new Uint8Array(source);
  if (source instanceof ArrayBuffer) return new Uint8Array(source.slice(0));
  if (typeof source !== "string" && !(source instanceof URL)) throw badArgument(field, "bytes, a URL or a path");
  try {
    return await host.load(source);
  } catch (cause) {
    const message = `${String(source)} cannot be read: ${messageOf(cause)}; check that it is there`;
    throw new VeilsumError("unreadable", message, { field, cause });
  }
}
