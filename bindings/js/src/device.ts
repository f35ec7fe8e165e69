import { Alarm } from "./alarm.js";
import type { CoreStatus } from "./core.js";
import { Courier, type Send, type Urgency } from "./courier.js";
import { badArgument, VeilsumError } from "./errors.js";
import type { Host, Store, Transport } from "./host.js";
import type { Session } from "./session.js";
import type { Enrolment, Fields, Options, Recorded, Status, Time } from "./types.js";
import { fieldsOf, instantOf } from "./values.js";

/** @internal */
export interface Parts {
  host: Host;
  store: Store;
  transport: Transport;
  session: Session;
  status: CoreStatus;
  closing: AbortController;
  send: Send;
  isScheduled: boolean;
  hasBackground: boolean;
  keepsAlive: boolean;
  onStatus: Options["onStatus"];
}

/** One device, which `open` gives. Any number of tabs or processes may have the same one open. */
export class Device {
  readonly #parts: Parts;
  readonly #courier: Courier;
  readonly #alarm: Alarm | undefined;
  readonly #runs = new Set<Promise<unknown>>();
  #stored: CoreStatus;
  #announced = "";

  /** @internal */
  constructor(parts: Parts) {
    const { host, store, session, closing } = (this.#parts = parts);
    this.#stored = parts.status;
    this.#courier = new Courier(session, store, parts.send, closing.signal);
    session.onCommit = (status) => {
      this.#stored = status;
      this.#announce();
    };
    if (parts.onStatus) store.watch?.(() => void this.status().catch(() => undefined));
    if (parts.hasBackground) {
      // `status` tells of a failure in the background.
      const run = (urgency: Urgency) => void this.#run(urgency).catch(() => undefined);
      this.#alarm = new Alarm(() => {
        if (this.#runs.size === 0) run("due");
      }, parts.keepsAlive);
      this.#alarm.set(0);
      host.whenOnline?.(run.bind(undefined, "retry"), closing.signal);
    }
  }

  /**
   * Makes the device's keys, gets a voucher and enrols. Call it at every start: with the same attributes and consent it
   * changes nothing, and other ones hold from the open round on.
   *
   * Offline, it resolves with a `problem` in the status, and the device records and goes on trying. It rejects if a
   * voucher is refused, and with `has-left` once the device has withdrawn or been erased.
   */
  enrol(enrolment: Enrolment): Promise<Status> {
    return this.#join("enrol", enrolment);
  }

  /** Like `enrol`, for an owner who agrees to return after withdrawing or erasing. */
  rejoin(enrolment: Enrolment): Promise<Status> {
    return this.#join("rejoin", enrolment);
  }

  /**
   * Takes a reading of measures and dimensions, and resolves once it is durable. It never waits for the network.
   * Without a `time`, the reading goes to the open round.
   */
  async record(reading: Fields, options: { time?: Time | undefined } = {}): Promise<Recorded> {
    const [fields, time] = [fieldsOf("reading", reading), timeIn(options, "time")];
    const recorded = await this.#session.update((core) => core.record(fields, time));
    // On a schedule, a reading must not change when the device speaks.
    if (!this.#parts.isScheduled && !this.#parts.closing.signal.aborted) this.#alarm?.set(0);
    return recorded;
  }

  /** Sends every round that has ended, ahead of the schedule, and rejects if it cannot. The servers see when that is. */
  async flush(): Promise<Status> {
    const status = await this.#run("flush");
    if (status.problem) throw status.problem;
    if (status.phase === "needs-voucher") {
      throw new VeilsumError("no-voucher", "the device has no voucher yet; call `enrol` at every start");
    }
    return status;
  }

  /**
   * Leaves the totals from the open round on, or from the round of `from`. Earlier readings go on counting.
   * Offline, it resolves in the phase `withdrawing`, and tells the servers later.
   */
  async withdraw(options: { from?: Time | undefined } = {}): Promise<Status> {
    const from = timeIn(options, "from");
    await this.#session.update((core) => {
      core.withdraw(from);
    });
    return this.#tell();
  }

  /**
   * Forgets the readings and attributes at once, and has the servers erase the stream.
   * Offline, it resolves in the phase `erasing`, and tells the servers later.
   */
  async erase(): Promise<Status> {
    await this.#session.update((core) => {
      core.erase();
    });
    return this.#tell();
  }

  /** How the device stands, by its stored state. It never waits for the network. */
  async status(): Promise<Status> {
    await this.#session.update(() => undefined);
    return this.#status();
  }

  /** Stores the readings that are under way, gives up any request, and frees the device's resources. */
  async close(): Promise<void> {
    const { closing, session, store, transport } = this.#parts;
    closing.abort(new VeilsumError("closed", "the device is closed; open it again"));
    this.#alarm?.clear();
    await Promise.allSettled(this.#runs);
    await session.idle();
    transport.close?.();
    store.close?.();
  }

  get #session(): Session {
    this.#parts.closing.signal.throwIfAborted();
    return this.#parts.session;
  }

  async #join(how: "enrol" | "rejoin", enrolment: Enrolment | undefined): Promise<Status> {
    if (typeof enrolment?.voucher !== "function") throw badArgument("voucher", "a function that fetches a voucher");
    const { voucher, attributes = {}, consent = "" } = enrolment;
    if (typeof consent !== "string") throw badArgument("consent", "a string");
    const [fields, since] = [fieldsOf("attributes", attributes), timeIn(enrolment, "since")];
    this.#courier.voucherSource = voucher;
    const { phase } = await this.#session.update((core) => {
      core.join(how, fields, consent, since);
      return core.status();
    });
    if (phase !== "reporting") return this.#tell();
    if (!this.#parts.closing.signal.aborted) this.#alarm?.set(0);
    return this.#status();
  }

  /** Tries once to tell the servers of a change that is stored, and rejects only if waiting will not help. */
  async #tell(): Promise<Status> {
    const status = await this.#run("retry");
    if (status.problem && !status.problem.isTemporary) throw status.problem;
    return status;
  }

  async #run(urgency: Urgency): Promise<Status> {
    const run = this.#courier.run(urgency);
    this.#runs.add(run);
    try {
      await run;
      return this.#status();
    } finally {
      this.#runs.delete(run);
      if (!this.#parts.closing.signal.aborted) {
        this.#alarm?.set(this.#courier.wakeTime);
        this.#announce();
      }
    }
  }

  #status(): Status {
    const { wakeTime } = this.#courier;
    const nextReport = wakeTime === undefined ? undefined : new Date(wakeTime);
    return { ...this.#stored, nextReport, problem: this.#courier.problem(this.#stored) };
  }

  #announce(): void {
    const { onStatus } = this.#parts;
    if (!onStatus) return;
    const status = this.#status();
    const summary = JSON.stringify(status);
    // The app's code runs outside the transaction, which its exceptions would undo.
    if (summary !== this.#announced) queueMicrotask(onStatus.bind(undefined, status));
    this.#announced = summary;
  }
}

/** A bare time in place of the options would otherwise be taken for none, and so for now. */
function timeIn(options: unknown, name: string): string {
  if (typeof options !== "object" || options === null || options instanceof Date) {
    throw badArgument("options", `an object like { ${name}: new Date() }`);
  }
  return instantOf(name, (options as Record<string, unknown>)[name]);
}
