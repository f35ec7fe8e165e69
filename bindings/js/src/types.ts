import type { VeilsumError } from "./errors.js";

/** A string is taken exactly, and a number to 15 significant digits. `null` and `undefined` leave the value out. */
export type Value = number | bigint | string | boolean | null | undefined;

/** The task's names, with their values. */
export type Fields = Readonly<Record<string, Value>>;

/** A `Date`, or milliseconds since 1970. */
export type Time = Date | number;

/** Bytes, or where to read them: a URL in a browser, and a path or a `file:` URL in Node. */
export type Source = Uint8Array | ArrayBuffer | URL | string;

/** Asks the app's back end for a voucher for a public key, which is in hexadecimal. */
export type VoucherSource = (publicKey: string, signal: AbortSignal) => Promise<string> | string;

/** What a request is for. The leader sees this too. */
export type Purpose = "check-in" | "enrolment" | "upload" | "withdrawal" | "erasure";

export interface Options {
  /** The file that `veilsum profile` wrote. Whoever can change it can read all that the device sends. */
  profile: Source;
  /** Where the state is kept: any name in a browser, and a file's path in Node. */
  storage: string;
  /** The leader's URL, in place of the profile's. */
  leader?: string | undefined;
  /** The package's `veilsum.wasm`, if it is not beside the package's code. */
  wasm?: Source | undefined;
  /** Whether a timer sends what is due. Otherwise only `flush` sends rounds. The default is true. */
  background?: boolean | undefined;
  /** Whether that timer keeps Node running. The default is false. */
  keepAlive?: boolean | undefined;
  /** Whether every round is reported, so that the servers cannot tell which had readings. The default is true. */
  scheduled?: boolean | undefined;
  /** The most rounds in one request. The default is 1,024. */
  roundsPerUpload?: number | undefined;
  /** How many rounds are kept after sending, for late readings and restored servers. The default is 100. */
  keptRounds?: number | undefined;
  /** The most values that wait to be sent. The default is 10,000. */
  capacity?: number | undefined;
  /** Called whenever the status changes, also by another tab's doing. */
  onStatus?: ((status: Status) => void) | undefined;
  /** Called with a copy of each request to the leader, as it leaves. */
  onRequest?: ((request: { url: string; purpose: Purpose; body: Uint8Array }) => void) | undefined;
}

export interface Enrolment {
  /** Called while the device needs a voucher, and again in the background if it fails. */
  voucher: VoucherSource;
  /** The device's secret attributes. One that is left out is NULL. */
  attributes?: Fields | undefined;
  /** Its consent, if the task has a `[consent]`. */
  consent?: string | undefined;
  /** The time of its first round, if that is not now. Only the first call heeds it. */
  since?: Time | undefined;
}

/** What a device has made of a reading. */
export interface Recorded {
  /** A value has more decimals than its measure, so its round's value is rounded. */
  isRounded: boolean;
  /** Its round's value is outside the measure's range, so the nearer bound stands for it. */
  isClamped: boolean;
  /** Some or all of it is not kept, as the device has left, or a measure starts only with a later version of the task. */
  isLeftOut: boolean;
}

/** How far a device has got. While it is enrolling, withdrawing or erasing, the servers have yet to agree. */
export type Phase =
  "new" | "needs-voucher" | "enrolling" | "reporting" | "withdrawing" | "withdrawn" | "erasing" | "erased";

export interface Status {
  phase: Phase;
  /** The id by which the servers know the device, once it has a voucher. */
  stream: string | undefined;
  /** The rounds with readings that the servers have yet to accept, the open one included. */
  waiting: number;
  /** The readings that it has taken. After a crash, this tells whether the last one was stored. */
  recorded: number;
  /** The readings that had more decimals than their measure. */
  rounded: number;
  /** The readings that left their round's value outside its range. */
  clamped: number;
  /** The rounds with readings that it gave up, as they were past retention or a later state had sent them. */
  lost: number;
  /** When it is next due to speak to the leader, as of its last look at the schedule. */
  nextReport: Date | undefined;
  /** Why its last attempt to get a voucher or to reach the servers failed. */
  problem: VeilsumError | undefined;
}
