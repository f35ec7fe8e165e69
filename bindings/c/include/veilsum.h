/* One veilsum device. docs/c.md is the manual.
 *
 * Times are microseconds since 1970 in UTC. Text is UTF-8 and ends with NUL.
 * A pointer must be valid for its type and length during the call, and the library keeps none.
 * It may be NULL where that is said, or where its length is 0. Any other NULL gives VEILSUM_NULL.
 * A call that fails has changed neither what the device stores nor what it sends.
 * Firmware with no operating system defines VEILSUM_NO_OS, and the four veilsum_platform functions. */

#ifndef VEILSUM_H
#define VEILSUM_H

/* cbindgen generates this file. To update it, run scripts/test_c.sh --write-header. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// In place of a time, the time of the call.
#define VEILSUM_NOW -1

// The room for a public key in hexadecimal, with its NUL.
#define VEILSUM_KEY_SIZE 65

// A value has more decimals than its measure, so its round's value is rounded.
#define VEILSUM_ROUNDED 1

// The round's value is outside its measure's range, so the nearer bound stands for it.
#define VEILSUM_CLAMPED 2

// Some or all of the reading is not kept, as the device has left or a measure has yet to start.
#define VEILSUM_LEFT_OUT 4

// Poll again at the step's `wake`, or after the next call that changes anything.
#define VEILSUM_SLEEP 0

// Put the step's bytes in place of the stored state, atomically and durably, and then call `veilsum_stored`.
#define VEILSUM_STORE 1

// POST the step's bytes to its path on the leader, as application/vnd.veilsum, and then call `veilsum_receive`.
#define VEILSUM_SEND 2

// The `wake` of a device that only its host can move on.
#define VEILSUM_NEVER INT64_MAX

// It has not been told to enrol.
#define VEILSUM_PHASE_NEW 0

// It records, and sends nothing until it has a voucher.
#define VEILSUM_PHASE_NEEDS_VOUCHER 1

// It has a voucher, and the servers have yet to accept it.
#define VEILSUM_PHASE_ENROLLING 2

// It is enrolled.
#define VEILSUM_PHASE_REPORTING 3

// It has withdrawn, and the servers have yet to hear of it.
#define VEILSUM_PHASE_WITHDRAWING 4

// It has withdrawn.
#define VEILSUM_PHASE_WITHDRAWN 5

// Its readings and attributes are gone, and the servers have yet to hear that they are to erase theirs.
#define VEILSUM_PHASE_ERASING 6

// It is erased.
#define VEILSUM_PHASE_ERASED 7

// One device. Any thread may use it, one call at a time.
typedef struct VeilsumDevice VeilsumDevice;

// How a call has ended. `veilsum_slug` and `veilsum_message` put it into words.
typedef int32_t VeilsumCode;

// An attribute, a measure or a dimension, by its name in the task.
typedef struct VeilsumField {
  // The name, such as "kwh".
  const char *name;
  // The value as text, such as "0.25" or "night". An empty one counts as left out.
  const char *value;
} VeilsumField;

// Text that is not terminated by NUL.
typedef struct VeilsumText {
  // The first byte.
  const char *start;
  // The number of bytes.
  size_t length;
} VeilsumText;

// What the host is to do next.
typedef struct VeilsumStep {
  // For VEILSUM_SLEEP, when to poll again.
  int64_t wake;
  // The state, which is secret, or the request. It lasts until `veilsum_stored` or `veilsum_receive`, respectively.
  const uint8_t *bytes;
  // The length of `bytes`.
  size_t length;
  // VEILSUM_SLEEP, VEILSUM_STORE or VEILSUM_SEND.
  int32_t kind;
  // For VEILSUM_SEND, the path, such as "/v1/uploads".
  char path[36];
} VeilsumStep;

// How a device reports, and how much it holds. Zero stands for the default in each field.
typedef struct VeilsumOptions {
  // The most rounds in one request. The default is 1,024, or 1 with no operating system.
  uint32_t rounds_per_upload;
  // How many rounds it keeps after sending them, for late readings. The default is 100, or 4 with no operating system.
  uint32_t kept_rounds;
  // The most values that wait to be sent. The default is 10,000, or 24 with no operating system.
  uint32_t capacity;
  // Unless this is zero, it reports only the rounds that have readings, and the servers see which those are.
  uint32_t is_unscheduled;
} VeilsumOptions;

// How a device stands. None of it leaves the device.
typedef struct VeilsumStatus {
  // The readings that it has taken. After a power cut, this tells whether the last one was stored.
  uint64_t recorded;
  // The readings that had more decimals than their measure.
  uint64_t rounded;
  // The readings that left their round's value outside its range.
  uint64_t clamped;
  // The rounds with readings that it gave up: they were past retention, or a later state of the device had sent them.
  uint64_t lost;
  // The rounds with readings that the servers have yet to accept, the open one included.
  uint32_t waiting;
  // One of the VEILSUM_PHASE constants.
  int32_t phase;
  // Why its last exchange with the leader failed or its last voucher was refused, or else VEILSUM_OK.
  VeilsumCode refusal;
  // The index of the field whose name or value did not fit the task in the last enrolment or reading, or else -1.
  int32_t refused_field;
} VeilsumStatus;

// The call has succeeded.
#define VEILSUM_OK 0

// A pointer that is needed is NULL, or a length is negative.
#define VEILSUM_NULL 1

// A text is not UTF-8.
#define VEILSUM_NOT_UTF8 2

// `veilsum_stored` or `veilsum_receive` was called without the step that asks for it.
#define VEILSUM_UNEXPECTED 3

// The state must be stored first.
#define VEILSUM_UNSTORED 4

// Another call on this device has yet to return.
#define VEILSUM_IN_USE 5

// The library has met a bug of its own. Close the device, and open it again.
#define VEILSUM_BROKEN 6

// The random generator has failed.
#define VEILSUM_RANDOMNESS 20

// The profile is damaged.
#define VEILSUM_BAD_PROFILE 21

// The stored state is damaged.
#define VEILSUM_DAMAGED 22

// A newer version of veilsum wrote the profile, the state or the voucher.
#define VEILSUM_NEWER_FORMAT 23

// The stored state is for another profile.
#define VEILSUM_OTHER_DEPLOYMENT 24

// The text is not a voucher.
#define VEILSUM_BAD_VOUCHER 25

// `veilsum_enrol` has yet to be called.
#define VEILSUM_NOT_ENROLLED 26

// The device has withdrawn or been erased.
#define VEILSUM_HAS_LEFT 27

// A field's name is not in the task, or is given twice.
#define VEILSUM_UNKNOWN_NAME 28

// A field's value is not one that the task declares.
#define VEILSUM_UNKNOWN_CATEGORY 29

// The consent does not fit the task.
#define VEILSUM_BAD_CONSENT 30

// A measure's value is not a finite number.
#define VEILSUM_NOT_A_NUMBER 31

// The reading has no measure.
#define VEILSUM_NO_VALUE 32

// The round has another value of this measure, and the task does not combine them.
#define VEILSUM_SECOND_VALUE 33

// The measure is cumulative, which a device cannot record.
#define VEILSUM_REGISTER 34

// The time is before the first round that the device has, or the clock is not set.
#define VEILSUM_TOO_OLD 35

// The time is in the future.
#define VEILSUM_FUTURE 36

// Too many values wait for the servers.
#define VEILSUM_FULL 37

// Codes above this are the servers' reasons for refusing, such as "expired-voucher". Tell them apart by `veilsum_slug`.
#define VEILSUM_REFUSED 1000

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

#if defined(VEILSUM_NO_OS)
// The firmware defines this. It fills `bytes` from a generator that is fit for keys, or returns false.
extern bool veilsum_platform_random(uint8_t *bytes, size_t length);
#endif

#if defined(VEILSUM_NO_OS)
// The firmware defines this. Like `malloc`, it returns `size` bytes at a multiple of 8, or NULL.
extern void *veilsum_platform_alloc(size_t size);
#endif

#if defined(VEILSUM_NO_OS)
// The firmware defines this. It takes back a block from `veilsum_platform_alloc`, which the library has wiped.
extern void veilsum_platform_free(void *block);
#endif

#if defined(VEILSUM_NO_OS)
// The firmware defines this, and must not return from it. It is called when memory runs out, or on a bug in the
// library. The stored state is intact, so a reset is safe.
extern void veilsum_platform_halt(void);
#endif

// Sets the device's secret attributes, and its consent, which may be NULL.
//
// The first call makes its keys, and starts its rounds at `since` or VEILSUM_NOW. A later call with the same values changes
// nothing, so it can be made at every start. Other values hold from the open round on, or in dp mode from the next period.
VeilsumCode veilsum_enrol(struct VeilsumDevice *device,
                          const struct VeilsumField *attributes,
                          size_t count,
                          const char *consent,
                          int64_t since,
                          int64_t now);

// Like `veilsum_enrol`, also for a device that has withdrawn or been erased. Call it only when its owner agrees to return.
VeilsumCode veilsum_rejoin(struct VeilsumDevice *device,
                           const struct VeilsumField *attributes,
                           size_t count,
                           const char *consent,
                           int64_t since,
                           int64_t now);

// Writes the key that a voucher must name into the VEILSUM_KEY_SIZE bytes at `key`, as hexadecimal text. It fails with
// VEILSUM_UNSTORED while a power cut could still lose the key.
VeilsumCode veilsum_public_key(struct VeilsumDevice *device, char *key);

// Takes the text of a voucher. A device that has enrolled passes it over.
VeilsumCode veilsum_take_voucher(struct VeilsumDevice *device, const char *voucher);

// Takes a reading of measures and dimensions, made at `time` or VEILSUM_NOW. It counts once the state is stored.
//
// `flags` may be NULL. It gets any of VEILSUM_ROUNDED, VEILSUM_CLAMPED and VEILSUM_LEFT_OUT.
VeilsumCode veilsum_record(struct VeilsumDevice *device,
                           const struct VeilsumField *reading,
                           size_t count,
                           int64_t time,
                           int64_t now,
                           uint32_t *flags);

// Has the next polls send every round that has ended, ahead of the schedule. The servers see when that is.
VeilsumCode veilsum_flush(struct VeilsumDevice *device);

// Leaves the totals from the round of `from` or VEILSUM_NOW on. Earlier readings go on counting.
VeilsumCode veilsum_withdraw(struct VeilsumDevice *device, int64_t from, int64_t now);

// Forgets the readings and attributes at once, and has the servers erase the stream. Poll until VEILSUM_PHASE_ERASED.
VeilsumCode veilsum_erase(struct VeilsumDevice *device);

// Finds the leader's URL and, in PEM, the one certificate to trust there. If that is empty, trust the platform's
// authorities. Both point into `profile`.
VeilsumCode veilsum_leader(const uint8_t *profile,
                           size_t profile_length,
                           struct VeilsumText *url,
                           struct VeilsumText *certificate);

// Says what the host is to do next. Until `veilsum_stored` is called, it gives the same VEILSUM_STORE again.
VeilsumCode veilsum_poll(struct VeilsumDevice *device, int64_t now, struct VeilsumStep *step);

// Says that the bytes of VEILSUM_STORE would now survive a power cut. If the write has failed, do not call this.
VeilsumCode veilsum_stored(struct VeilsumDevice *device);

// Takes the HTTP status and the body of the reply to VEILSUM_SEND, whatever they are, or a status of 0 if none came.
//
// A refusal by the leader does not fail this call. The device tries again later, and `veilsum_status` has the reason.
VeilsumCode veilsum_receive(struct VeilsumDevice *device,
                            int32_t http_status,
                            const uint8_t *body,
                            size_t length,
                            int64_t now);

// Opens the device that the file from `veilsum profile` describes. `state` is what it last had stored, or NULL if it has
// never stored anything. `options` may be NULL. On failure `*device` is NULL.
VeilsumCode veilsum_open(const uint8_t *profile,
                         size_t profile_length,
                         const uint8_t *state,
                         size_t state_length,
                         const struct VeilsumOptions *options,
                         struct VeilsumDevice **device);

// Wipes and frees a device, or does nothing for NULL. What it has not had stored is lost. No other call may be using it.
void veilsum_close(struct VeilsumDevice *device);

// Says how a device stands.
VeilsumCode veilsum_status(const struct VeilsumDevice *device, struct VeilsumStatus *status);

// Writes a code's name for programs and logs, such as "too-old". Like `snprintf`, it writes at most `capacity` bytes, the
// last of them NUL, and returns the whole text's length. `buffer` may be NULL.
size_t veilsum_slug(VeilsumCode code,
                    char *buffer,
                    size_t capacity);

// Like `veilsum_slug`, for a code's cause and fix in English. No message holds a reading or an attribute.
size_t veilsum_message(VeilsumCode code, char *buffer, size_t capacity);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* VEILSUM_H */
