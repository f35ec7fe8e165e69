//! Why a server says no.

use veilsum_core::codec::{DecodeError, Field, Reader, Writer};

macro_rules! reasons {
    ($($code:literal $name:ident $slug:literal $status:literal: $cause:literal, $fix:literal;)*) => {
        /// The kinds of refusal. Their codes and slugs are part of the wire format.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Reason {
            $(#[doc = concat!("Refused because ", $cause, ".")] $name = $code,)*
        }

        impl Reason {
            /// Every reason.
            pub const ALL: &[Reason] = &[$(Reason::$name),*];

            /// Its name in problem documents, logs and metrics.
            pub fn slug(self) -> &'static str {
                match self { $(Reason::$name => $slug,)* }
            }

            /// Its HTTP status, where it refuses a whole request.
            pub fn status(self) -> u16 {
                match self { $(Reason::$name => $status,)* }
            }

            /// What is wrong.
            pub fn cause(self) -> &'static str {
                match self { $(Reason::$name => $cause,)* }
            }

            /// What to do about it.
            pub fn fix(self) -> &'static str {
                match self { $(Reason::$name => $fix,)* }
            }
        }
    };
}

reasons! {
    2 Malformed "malformed" 400: "the message is not what this route takes", "check that all parties run the same version";
    3 Truncated "truncated" 400: "the message is cut short", "send it again in full";
    4 OtherTask "other-task" 400: "the message is for another task", "give every party the same task file";
    5 Credential "bad-credential" 401: "a server does not trust the credential, or has revoked it",
        "give your card to both servers' operators, for `veilsum trust`";
    6 Tampered "bad-tag" 401: "the message was changed after its device sent it", "send it again from the device";
    7 Revoked "revoked" 403: "the device is revoked", "ask the servers' operators why";
    8 Replay "replay" 409: "both servers hold this already", "stop sending it; it counts once";
    9 Conflict "conflict" 409: "the servers hold another ciphertext for the round",
        "upload the new value with --revise";
    10 NotEnrolled "not-enrolled" 409: "the servers do not have the device's enrolment", "upload again, which sends what the servers lack";
    11 AlreadyEnrolled "already-enrolled" 409: "another device has enrolled this stream id",
        "upload from the folder that enrolled it, or use a new id";
    12 StaleKey "stale-key" 409: "the enrolment is sealed to a key that has expired", "fetch the current keys";
    13 Late "late" 409: "a server of version 0.1 had sealed the round", "upload again";
    14 Early "early" 409: "the round has not begun", "check the clock and the task's timezone, or wait";
    15 Purged "purged" 410: "the round is past retention", "keep to later rounds";
    16 Withdrawn "withdrawn" 409: "the stream has withdrawn from the round", "if it has agreed to return, name it with --rejoin, and give --re-enrol-from";
    17 WithinGrace "within-grace" 409: "the query names only rounds that may still get readings", "start its window earlier, or wait";
    18 Invalid "invalid-query" 422: "the query cannot be answered", "see docs/sql.md";
    19 TooLarge "too-large" 413: "the request is too large", "split it; docs/service.md lists the limits";
    20 Busy "busy" 429: "the server is at a limit", "try again shortly";
    21 TryAgain "try-again" 503: "a server cannot be reached", "try again later";
    22 Storage "storage" 507: "a server cannot use its disk", "try again once its operator has made room, or mended what its log names";
    23 Diverged "diverged" 500: "the servers' logs differ, and neither can repair the other",
        "restore a newer backup; see docs/operations.md";
    24 NoRoute "no-route" 404: "there is no such route on this server", "see /openapi.json, and check the address";
    25 Method "wrong-method" 405: "the route takes another method", "see /openapi.json";
    26 Timeout "timeout" 408: "the request's body came too slowly", "try again, in smaller batches";
    27 Internal "internal" 500: "the server failed", "tell its operator, whose log has the details";
    28 Overspent "over-budget" 403: "a period has too little of its privacy budget left",
        "lower --epsilon, or leave the period out; `veilsum budget` shows what is left";
    29 MidPeriod "mid-period" 409: "the stream enrols again inside a privacy period", "enrol again from a period's start";
    30 Unlisted "unlisted-request" 403: "the analyst's credential does not list the request",
        "make one that it lists, or ask both servers' operators to trust a card that has this one";
    31 OutOfTurn "out-of-turn" 409: "the server is not waiting for this step", "ask it again what it waits for";
    32 RateLimited "rate-limited" 429: "the client has had as many pseudonyms as it may for now",
        "try again later, or ask the servers' operators for a higher --per-day";
    33 Spent "material-spent" 409: "the server has spent that one-time material, or never had it",
        "start again with other material";
    34 Exhausted "out-of-material" 409: "the servers have run out of one-time material",
        "have the dealer run `veilsum oprf refill`";
    35 OtherZone "other-zone-rules" 409: "two parties have different rules for the task's time zone",
        "run the same version of veilsum everywhere, as the rules are built in";
    36 Cancelled "cancelled" 409: "the query was cancelled", "ask the servers' operators why";
    37 NoQuery "no-query" 404: "no such query is running or waiting", "`veilsum status` lists those that are";
    38 CertificateExpired "certificate-expired" 502: "a server's certificate has expired",
        "have its operator renew tls.crt, which needs no restart; or check this machine's clock";
    39 Refilling "refilling" 409: "both servers were restored, and wait for gateways to send what they lost",
        "try again once every gateway has run `veilsum upload`";
    40 Erased "erased" 410: "the stream is erased", "if it has agreed to return, name it with --rejoin, and give --re-enrol-from";
    41 Amended "amended" 409: "the task has been amended", "run the command again, which fetches the new task";
    42 Unadmitted "awaiting-admission" 409: "both servers were restored, and rounds that were answered now have other readings",
        "upload from each gateway's newest folder, and then have both operators run `veilsum admit`";
    43 TooManyHeld "too-many-held" 409: "too many changes of one stream are held",
        "have both operators run `veilsum admit`, and upload again";
    44 BeingErased "being-erased" 409: "the stream cannot rejoin before its erasure is complete",
        "upload again once both operators have run `veilsum admit`, or `erase_within` has passed";
    45 InvalidKey "invalid-key" 422: "the device's keys have failed the servers' check",
        "run the same version of veilsum everywhere; if that is so, the device is faulty or was tampered with";
    46 InvalidUpload "invalid-upload" 422: "the readings have failed the servers' check",
        "upload again; if that fails too, the device is faulty or was tampered with";
    47 Expelled "expelled" 403: "the stream was expelled, as its keys or readings failed a query's check",
        "mend the device, run `veilsum erase` for the stream, and upload with --rejoin and --re-enrol-from";
    48 ForgedVoucher "forged-voucher" 401: "the voucher is not signed by a gateway that the servers trust",
        "issue it from a gateway's folder whose card both operators have trusted";
    49 ExpiredVoucher "expired-voucher" 401: "the voucher has expired", "get a new one, and check the clock of whoever issues it";
    50 UsedVoucher "used-voucher" 409: "the voucher has enrolled its stream already",
        "go on from the device's latest state, or erase the device and enrol it anew";
    51 StolenVoucher "stolen-voucher" 403: "the voucher is for another device's key, or another stream",
        "get one for this device's own public key";
    52 Cloned "cloned" 409: "another copy of this device's state has just checked in",
        "stop the other copy, and this one goes on within a quarter of an hour";
}

impl Reason {
    /// Whether the same request may succeed later, as opposed to being invalid.
    pub fn is_temporary(self) -> bool {
        matches!(self, Reason::Busy | Reason::TryAgain | Reason::Storage | Reason::Timeout)
    }

    /// Reads `reason as u8`.
    pub fn from_code(code: u8) -> Result<Reason, DecodeError> {
        Reason::ALL.iter().copied().find(|&reason| reason as u8 == code).ok_or(DecodeError::Invalid("reason"))
    }
}

impl Field<'_> for Reason {
    fn write(&self, writer: &mut Writer) {
        writer.put(&(*self as u8));
    }

    fn read(reader: &mut Reader<'_>) -> Result<Reason, DecodeError> {
        Reason::from_code(reader.get()?)
    }
}
