// A lock between processes that the kernel frees when its holder dies, with no timeouts and no process ids.
//
// Node has no `flock`. On Linux the lock is a folder with one Unix socket in it, on which the holder listens. A claim is
// such a folder under another name, and `rename` puts it in place only while the lock's folder is empty or missing. A
// socket that refuses connections is a dead holder's. Its name is random, so removing it never removes a successor's.
// Elsewhere `open` itself can take a lock.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { constants } from "node:fs";
import { access, mkdir, open, readdir, rename, rm, unlink } from "node:fs/promises";
import { connect, createServer, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

import { VeilsumError } from "../errors.js";
import { hasCode, unlessMissing } from "./files.js";

type Release = () => Promise<void>;

/** `O_EXLOCK | O_NONBLOCK` on the BSDs, and libuv's `UV_FS_O_EXLOCK` on Windows. Node names neither. */
const EXCLUSIVE: Partial<Record<NodeJS.Platform, number>> = {
  darwin: 0x24,
  freebsd: 0x24,
  openbsd: 0x24,
  win32: 0x10000000,
};

const RETRY_MILLISECONDS = 5;

export class Lock {
  #hasSwept = false;

  constructor(
    private readonly folder: string,
    private readonly name: string,
  ) {}

  async acquire(signal?: AbortSignal): Promise<Release> {
    await mkdir(this.folder, { recursive: true, mode: 0o700 });
    if (process.platform !== "linux") return this.#openExclusively(signal);
    const handle = await open(this.folder, "r");
    // A socket's path may have only 107 bytes, and this one is short wherever the folder is.
    const folder = `/proc/self/fd/${String(handle.fd)}`;
    try {
      for (;;) {
        signal?.throwIfAborted();
        const release = await this.#claim(folder);
        if (release) return () => release().finally(() => handle.close());
        await outlast(`${folder}/${this.name}`, signal);
      }
    } catch (error) {
      await handle.close();
      throw error;
    }
  }

  async #claim(folder: string): Promise<Release | undefined> {
    const token = randomUUID().replaceAll("-", "").slice(0, 24);
    const [claim, held] = [`${folder}/${this.name}.${token}`, `${folder}/${this.name}/${token}`];
    const waiters = new Set<Socket>();
    const server = createServer((waiter) => waiters.add(waiter.on("error", () => waiter.destroy())));
    const release = async () => {
      // If this fails, the next process finds a socket that refuses, and removes it.
      await unlink(held).catch(() => undefined);
      server.close();
      for (const waiter of waiters) waiter.destroy();
    };
    await mkdir(claim, 0o700);
    try {
      await once(server.listen({ path: `${claim}/${token}`, exclusive: true }), "listening");
      await rename(claim, `${folder}/${this.name}`);
      // A sweep may have emptied the claim, and an empty folder holds nothing.
      await access(held);
      if (!this.#hasSwept) await this.#sweep(folder);
      return release;
    } catch (error) {
      await release();
      // Node reports a missing folder as EACCES when it binds.
      const isSwept = await access(claim).then(
        () => false,
        () => hasCode(error, "ENOENT", "EACCES"),
      );
      await rm(claim, { recursive: true, force: true });
      if (isSwept || hasCode(error, "ENOTEMPTY", "EEXIST", "ENOENT")) return undefined;
      throw error;
    }
  }

  /** Removes the claims of killed processes. No claim can succeed now, and a live process makes a new one. */
  async #sweep(folder: string): Promise<void> {
    this.#hasSwept = true;
    const claims = (await readdir(folder)).filter((entry) => entry.startsWith(`${this.name}.`));
    await Promise.allSettled(claims.map((claim) => rm(`${folder}/${claim}`, { recursive: true })));
  }

  async #openExclusively(signal: AbortSignal | undefined): Promise<Release> {
    const exclusive = EXCLUSIVE[process.platform];
    if (exclusive === undefined) {
      throw new VeilsumError(
        "unsupported",
        `files cannot be locked on ${process.platform}; use Linux, macOS or Windows`,
      );
    }
    for (;;) {
      signal?.throwIfAborted();
      try {
        const file = await open(`${this.folder}/${this.name}.flock`, constants.O_RDWR | constants.O_CREAT | exclusive);
        return () => file.close();
      } catch (error) {
        if (!hasCode(error, "EAGAIN", "EBUSY")) throw error;
        await sleep(RETRY_MILLISECONDS);
      }
    }
  }
}

/** Returns once the lock's present holder has let go or died. */
async function outlast(lock: string, signal: AbortSignal | undefined): Promise<void> {
  for (const token of (await unlessMissing(readdir(lock))) ?? []) {
    const socket = connect(`${lock}/${token}`).resume();
    try {
      await once(socket, "close", { signal });
    } catch (error) {
      if (hasCode(error, "ECONNREFUSED")) await unlessMissing(unlink(`${lock}/${token}`));
      else if (hasCode(error, "EAGAIN")) await sleep(RETRY_MILLISECONDS);
      else if (!hasCode(error, "ENOENT", "ECONNRESET")) throw error;
    } finally {
      socket.destroy();
    }
  }
}
