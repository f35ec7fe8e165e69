/** The codes that an app is likely to act on. The servers' other reasons come through under their own names. */
export type ErrorCode =
  | "bad-argument"
  | "bad-certificate"
  | "bad-consent"
  | "bad-profile"
  | "bad-voucher"
  | "being-erased"
  | "cloned"
  | "closed"
  | "damaged"
  | "expired-voucher"
  | "forged-voucher"
  | "full"
  | "future"
  | "has-left"
  | "local-storage"
  | "newer-format"
  | "no-value"
  | "no-voucher"
  | "not-a-number"
  | "not-enrolled"
  | "other-deployment"
  | "revoked"
  | "second-value"
  | "stolen-voucher"
  | "too-old"
  | "try-again"
  | "unknown-category"
  | "unknown-name"
  | "unreachable"
  | "unreadable"
  | "unsupported"
  | "used-voucher"
  | (string & Record<never, never>);

/** Why a call was refused, or why the leader was not reached. No message holds a reading's or an attribute's value. */
export class VeilsumError extends Error {
  override readonly name = "VeilsumError";
  /** Its name, for programs to go by. */
  readonly code: ErrorCode;
  /** Whether waiting may mend it. */
  readonly isTemporary: boolean;
  /** The measure, dimension, attribute or option that it is about, if any. */
  readonly field: string | undefined;

  constructor(
    code: ErrorCode,
    message: string,
    details: { isTemporary?: boolean; field?: string | undefined; cause?: unknown } = {},
  ) {
    const place = details.field === undefined ? "" : `${JSON.stringify(details.field)}: `;
    super(`${place}${message} (${code})`, "cause" in details ? { cause: details.cause } : {});
    this.code = code;
    this.isTemporary = details.isTemporary ?? false;
    this.field = details.field;
  }
}

export function badArgument(field: string, expected: string): VeilsumError {
  return new VeilsumError("bad-argument", `this must be ${expected}`, { field });
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Passes this package's errors on, and takes any other for a failure of the storage. */
export function asStorageError(cause: unknown): VeilsumError {
  if (cause instanceof VeilsumError) return cause;
  const message = `the state cannot be read or stored: ${messageOf(cause)}; check that its storage is writable and has room`;
  return new VeilsumError("local-storage", message, { cause });
}
