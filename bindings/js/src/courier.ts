// Carries a device's requests to the leader, and fetches its voucher.

import type { Core, CoreStatus, Sending } from "./core.js";
import { deadline } from "./deadline.js";
import { asStorageError, messageOf, VeilsumError } from "./errors.js";
import type { Store } from "./host.js";
import type { Session } from "./session.js";
import type { VoucherSource } from "./types.js";

/** The pause between requests for a voucher doubles from two seconds to about an hour. */
const MOST_DOUBLINGS = 12;

/** `due` keeps to the schedule. `retry` also ends any pause after a failure, and `flush` also sends all ended rounds. */
export type Urgency = "due" | "retry" | "flush";

export type Send = (request: Sending) => Promise<Uint8Array | string>;

export class Courier {
  voucherSource: VoucherSource | undefined;
  /** When the next exchange or request for a voucher is due, in milliseconds. */
  wakeTime: number | undefined;
  /** Why the last request got no reply. The device knows only that it is to try again. */
  #sendError: VeilsumError | undefined;
  #storageError: VeilsumError | undefined;
  #voucherError: VeilsumError | undefined;
  #requests = 0;
  #voucherRequests = 0;
  #nextVoucherTime = 0;

  constructor(
    private readonly session: Session,
    private readonly store: Store,
    private readonly send: Send,
    private readonly closing: AbortSignal,
  ) {}

  /** The most telling reason why the device is behind, if it is. */
  problem({ phase, problem }: CoreStatus): VeilsumError | undefined {
    const voucherError = phase === "needs-voucher" ? this.#voucherError : undefined;
    return (
      this.#storageError ?? voucherError ?? (problem?.code === "try-again" ? this.#sendError : undefined) ?? problem
    );
  }

  /** Makes requests until the device sleeps. It rejects only if the storage fails or the device is closed. */
  async run(urgency: Urgency): Promise<void> {
    try {
      await this.store.withLock("exchange", () => this.#exchange(urgency), this.closing);
      this.#storageError = undefined;
    } catch (error) {
      this.closing.throwIfAborted();
      this.session.restart();
      this.wakeTime = undefined;
      throw (this.#storageError = asStorageError(error));
    }
  }

  async #exchange(urgency: Urgency): Promise<void> {
    if (urgency !== "due") {
      this.session.restart();
      this.#nextVoucherTime = this.#voucherRequests = 0;
    }
    const [wasDue, sent] = [Date.now() >= (this.wakeTime ?? 0), this.#requests];
    this.wakeTime = await this.#deliver(urgency);
    // Another tab has sent what was due, so any failure of this one's is past.
    if (wasDue && this.#requests === sent) this.session.restart();
    let key = await this.session.update(keyToVouchFor);
    const source = this.voucherSource;
    if (!source) return;
    if (key !== undefined && Date.now() >= this.#nextVoucherTime) {
      this.#voucherError = await this.#fetchVoucher(source, key);
      this.#voucherRequests = Math.min(this.#voucherRequests + 1, MOST_DOUBLINGS);
      this.#nextVoucherTime = Date.now() + 2 ** this.#voucherRequests * (1000 + 500 * Math.random());
      this.wakeTime = await this.#deliver(urgency);
      key = await this.session.update(keyToVouchFor);
    }
    if (key !== undefined) this.wakeTime = Math.min(this.wakeTime ?? Infinity, this.#nextVoucherTime);
  }

  /** Returns when the device is to be polled again. The state is locked between requests, and never during one. */
  async #deliver(urgency: Urgency): Promise<number | undefined> {
    let reply: Uint8Array | string | undefined;
    for (;;) {
      this.closing.throwIfAborted();
      const step = await this.session.advance((core) => {
        // Another call's failure may have restarted the device, which forgets that it was flushing.
        if (urgency === "flush") core.flush();
        if (reply !== undefined) core.receive(reply);
      });
      if (step.kind === "sleep") return step.until;
      this.#requests++;
      try {
        reply = await this.send(step);
        this.#sendError = undefined;
      } catch (error) {
        if (!(error instanceof VeilsumError)) throw error;
        reply = "try-again";
        this.#sendError = error;
      }
    }
  }

  /** Returns why the device still has no voucher, if it has none. */
  async #fetchVoucher(source: VoucherSource, key: string): Promise<VeilsumError | undefined> {
    let text: unknown;
    try {
      text = await deadline(this.closing, (signal) => source(key, signal));
    } catch (cause) {
      const message = `the \`voucher\` callback failed: ${messageOf(cause)}; check the app's back end`;
      return new VeilsumError("no-voucher", message, { isTemporary: true, cause });
    }
    try {
      await this.session.update((core) => {
        core.takeVoucher(typeof text === "string" ? text : "");
      });
      return undefined;
    } catch (error) {
      return asStorageError(error);
    }
  }
}

function keyToVouchFor(core: Core): string | undefined {
  return core.status().phase === "needs-voucher" ? core.publicKey() : undefined;
}
