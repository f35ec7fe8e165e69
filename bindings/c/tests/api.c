// The whole interface, used and misused, against a real leader. scripts/check_c_hosts.py runs it in a deployment's folder,
// and then asks for the totals.
//
// Usage: api VEILSUM

#define _POSIX_C_SOURCE 200809L

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "veilsum.h"

#define HOUR INT64_C(3600000000)
#define CHECK(condition) ((condition) ? (void)0 : fail(#condition, __LINE__))
#define OK(call) CHECK((call) == VEILSUM_OK)

typedef struct {
    uint8_t bytes[8192];
    size_t length;
} Buffer;

static const char *veilsum;
static Buffer profile, disk;
static int64_t now, since;
static const VeilsumField flat = {"tariff", "flat"};

static _Noreturn void fail(const char *condition, int line) {
    fprintf(stderr, "api.c:%d: %s\n", line, condition);
    exit(1);
}

// The linker sends the library's calls of `free` here, so that a block can be seen as it is given back.
static VeilsumStep watched;
void __real_free(void *block);

void __wrap_free(void *block) {
    if (block == watched.bytes) {
        for (size_t byte = 0; byte < watched.length; byte++) {
            CHECK(watched.bytes[byte] == 0);
        }
        watched = (VeilsumStep){0};
    }
    __real_free(block);
}

static void read_file(const char *name, Buffer *buffer) {
    FILE *file = fopen(name, "rb");
    CHECK(file != NULL);
    buffer->length = fread(buffer->bytes, 1, sizeof buffer->bytes - 1, file);
    buffer->bytes[buffer->length] = 0;
    CHECK(fclose(file) == 0);
}

static void write_file(const char *name, const void *bytes, size_t length) {
    FILE *file = fopen(name, "wb");
    CHECK(file != NULL);
    size_t written = fwrite(bytes, 1, length, file);
    CHECK(fclose(file) == 0 && written == length);
}

static const char *output_of(const char *command) {
    static Buffer output;
    char line[2048];
    snprintf(line, sizeof line, "%s >output", command);
    CHECK(system(line) == 0);
    read_file("output", &output);
    return (const char *)output.bytes;
}

static bool has_slug(VeilsumCode code, const char *expected) {
    char slug[64];
    return veilsum_slug(code, slug, sizeof slug) == strlen(expected) && strcmp(slug, expected) == 0;
}

static VeilsumStatus status_of(const VeilsumDevice *device) {
    VeilsumStatus status;
    OK(veilsum_status(device, &status));
    return status;
}

static VeilsumStep step_of(VeilsumDevice *device, int32_t kind) {
    VeilsumStep step;
    OK(veilsum_poll(device, now, &step));
    CHECK(step.kind == kind);
    return step;
}

static void store(VeilsumDevice *device, const VeilsumStep *step) {
    CHECK(step->length <= sizeof disk.bytes);
    memcpy(disk.bytes, step->bytes, disk.length = step->length);
    OK(veilsum_stored(device));
}

// Stores until the device has something else to do, which must be of this kind.
static VeilsumStep after_storing(VeilsumDevice *device, int32_t kind) {
    VeilsumStep step;
    while (veilsum_poll(device, now, &step) == VEILSUM_OK && step.kind == VEILSUM_STORE) {
        store(device, &step);
    }
    CHECK(step.kind == kind);
    return step;
}

static void post(VeilsumDevice *device, const VeilsumStep *step, const char *path) {
    static Buffer reply;
    VeilsumText url, certificate;
    OK(veilsum_leader(profile.bytes, profile.length, &url, &certificate));
    write_file("leader.pem", certificate.start, certificate.length);
    write_file("request", step->bytes, step->length);
    char command[1024];
    snprintf(command, sizeof command,
             "curl --silent --show-error --noproxy '*' --cacert leader.pem --header 'content-type: application/vnd.veilsum' "
             "--data-binary @request --output reply --write-out '%%{http_code}' %.*s%s",
             (int)url.length, url.start, path);
    int32_t http_status = atoi(output_of(command));
    read_file("reply", &reply);
    OK(veilsum_receive(device, http_status, reply.bytes, reply.length, now));
}

// Does what the device asks until it sleeps, and returns when it wants to wake.
static int64_t run(VeilsumDevice *device) {
    for (;;) {
        VeilsumStep step;
        OK(veilsum_poll(device, now, &step));
        if (step.kind == VEILSUM_SLEEP) {
            return step.wake;
        } else if (step.kind == VEILSUM_SEND) {
            post(device, &step, step.path);
        } else {
            store(device, &step);
        }
    }
}

static VeilsumDevice *begun(const VeilsumOptions *options) {
    VeilsumDevice *device;
    OK(veilsum_open(profile.bytes, profile.length, NULL, 0, options, &device));
    OK(veilsum_enrol(device, &flat, 1, NULL, since, now));
    CHECK(run(device) == VEILSUM_NEVER);
    return device;
}

static const char *voucher_for(VeilsumDevice *device, const char *stream) {
    char key[VEILSUM_KEY_SIZE], command[1024];
    OK(veilsum_public_key(device, key));
    snprintf(command, sizeof command, "'%s' voucher devices --stream %s --key %s", veilsum, stream, key);
    return output_of(command);
}

static VeilsumCode record(VeilsumDevice *device, const char *kwh, int64_t time, uint32_t *flags) {
    return veilsum_record(device, &(VeilsumField){"kwh", kwh}, 1, time, now, flags);
}

static void opening_refuses_damage(void) {
    VeilsumDevice *device = begun(NULL), *other = device;
    CHECK(veilsum_open(NULL, 9, NULL, 0, NULL, &other) == VEILSUM_NULL && other == NULL);
    CHECK(veilsum_open(profile.bytes, (size_t)-1, NULL, 0, NULL, &other) == VEILSUM_NULL);
    CHECK(veilsum_open(profile.bytes, profile.length, NULL, 9, NULL, &other) == VEILSUM_NULL);
    CHECK(veilsum_open(profile.bytes, profile.length, NULL, 0, NULL, NULL) == VEILSUM_NULL);
    for (size_t length = 0; length < profile.length; length += 97) {
        CHECK(veilsum_open(profile.bytes, length, NULL, 0, NULL, &other) == VEILSUM_BAD_PROFILE);
    }
    for (size_t length = 0; length < disk.length; length += 97) {
        CHECK(veilsum_open(profile.bytes, profile.length, disk.bytes, length, NULL, &other) == VEILSUM_DAMAGED);
    }
    disk.bytes[disk.length / 2] ^= 1;
    CHECK(veilsum_open(profile.bytes, profile.length, disk.bytes, disk.length, NULL, &other) == VEILSUM_DAMAGED);
    veilsum_close(device);
}

static void null_is_refused(void) {
    char key[VEILSUM_KEY_SIZE];
    VeilsumStep step = {.kind = VEILSUM_SEND};
    VeilsumStatus status;
    VeilsumText text;
    VeilsumDevice *device = begun(NULL);
    const VeilsumCode codes[] = {
        veilsum_enrol(NULL, &flat, 1, NULL, VEILSUM_NOW, now),
        veilsum_rejoin(NULL, &flat, 1, NULL, VEILSUM_NOW, now),
        veilsum_public_key(NULL, key),
        veilsum_take_voucher(NULL, ""),
        record(NULL, "1", VEILSUM_NOW, NULL),
        veilsum_flush(NULL),
        veilsum_withdraw(NULL, VEILSUM_NOW, now),
        veilsum_erase(NULL),
        veilsum_poll(NULL, now, &step),
        veilsum_stored(NULL),
        veilsum_receive(NULL, 0, NULL, 0, now),
        veilsum_status(NULL, &status),
        veilsum_leader(profile.bytes, profile.length, &text, NULL),
        veilsum_enrol(device, NULL, 1, NULL, VEILSUM_NOW, now),
        veilsum_enrol(device, &(VeilsumField){NULL, "flat"}, 1, NULL, VEILSUM_NOW, now),
        veilsum_public_key(device, NULL),
        veilsum_take_voucher(device, NULL),
        record(device, NULL, VEILSUM_NOW, NULL),
        veilsum_poll(device, now, NULL),
        veilsum_receive(device, 200, NULL, 9, now),
        veilsum_status(device, NULL),
    };
    for (size_t call = 0; call < sizeof codes / sizeof *codes; call++) {
        CHECK(codes[call] == VEILSUM_NULL);
    }
    CHECK(step.kind == VEILSUM_SLEEP);
    veilsum_close(NULL);
    veilsum_close(device);
}

static void bad_input_is_named(void) {
    VeilsumDevice *device;
    OK(veilsum_open(profile.bytes, profile.length, NULL, 0, &(VeilsumOptions){.capacity = 2}, &device));
    CHECK(record(device, "1", VEILSUM_NOW, NULL) == VEILSUM_NOT_ENROLLED);
    CHECK(veilsum_enrol(device, &flat, 1, NULL, VEILSUM_NOW, now / 1000000) == VEILSUM_TOO_OLD);
    CHECK(veilsum_enrol(device, &flat, 1, "study-7", VEILSUM_NOW, now) == VEILSUM_BAD_CONSENT);
    CHECK(veilsum_enrol(device, &flat, 1, "\xff", VEILSUM_NOW, now) == VEILSUM_NOT_UTF8);
    CHECK(veilsum_enrol(device, (VeilsumField[]){flat, {"rooms", "99"}}, 2, NULL, since, now) == VEILSUM_UNKNOWN_CATEGORY);
    CHECK(status_of(device).refused_field == 1 && status_of(device).phase == VEILSUM_PHASE_NEW);
    OK(veilsum_enrol(device, NULL, 0, NULL, since, now));
    CHECK(status_of(device).refused_field == -1);

    CHECK(veilsum_take_voucher(device, "c0ffee") == VEILSUM_BAD_VOUCHER);
    CHECK(veilsum_record(device, &flat, 1, VEILSUM_NOW, now, NULL) == VEILSUM_UNKNOWN_NAME);
    CHECK(veilsum_record(device, NULL, 0, VEILSUM_NOW, now, NULL) == VEILSUM_NO_VALUE);
    CHECK(record(device, "1\xc3", VEILSUM_NOW, NULL) == VEILSUM_NOT_UTF8);
    CHECK(record(device, "inf", VEILSUM_NOW, NULL) == VEILSUM_NOT_A_NUMBER);
    CHECK(record(device, "1", INT64_MIN, NULL) == VEILSUM_TOO_OLD);
    CHECK(record(device, "1", INT64_MAX, NULL) == VEILSUM_FUTURE);
    uint32_t flags;
    CHECK(record(device, "0.0004", since, &flags) == VEILSUM_OK && flags == VEILSUM_ROUNDED);
    CHECK(record(device, "61", since + HOUR, &flags) == VEILSUM_OK && flags == VEILSUM_CLAMPED);
    CHECK(record(device, "1", VEILSUM_NOW, &flags) == VEILSUM_FULL && flags == 0);
    VeilsumStatus status = status_of(device);
    CHECK(status.recorded == 2 && status.rounded == 1 && status.clamped == 1 && status.waiting == 2);
    veilsum_close(device);
}

static void steps_keep_their_order(void) {
    char key[VEILSUM_KEY_SIZE];
    VeilsumDevice *device;
    OK(veilsum_open(profile.bytes, profile.length, NULL, 0, NULL, &device));
    CHECK(veilsum_stored(device) == VEILSUM_UNEXPECTED);
    CHECK(veilsum_receive(device, 0, NULL, 0, now) == VEILSUM_UNEXPECTED);
    OK(veilsum_enrol(device, &flat, 1, NULL, since, now));
    CHECK(veilsum_public_key(device, key) == VEILSUM_UNSTORED);
    VeilsumStep first = step_of(device, VEILSUM_STORE);
    CHECK(veilsum_public_key(device, key) == VEILSUM_UNSTORED);

    // A reading that comes during a write is not in that write.
    OK(record(device, "1", VEILSUM_NOW, NULL));
    CHECK(step_of(device, VEILSUM_STORE).bytes == first.bytes);
    OK(veilsum_stored(device));
    OK(veilsum_public_key(device, key));
    CHECK(step_of(device, VEILSUM_STORE).length > first.length);
    OK(veilsum_stored(device));

    // A request outlasts a store, and a second voucher. Valgrind sees if its bytes are gone.
    const char *voucher = voucher_for(device, "unsent");
    OK(veilsum_take_voucher(device, voucher));
    VeilsumStep request = after_storing(device, VEILSUM_SEND);
    CHECK(strcmp(request.path, "/v1/check-ins") == 0 && step_of(device, VEILSUM_SLEEP).wake == VEILSUM_NEVER);
    OK(veilsum_take_voucher(device, voucher));
    after_storing(device, VEILSUM_SLEEP);
    post(device, &request, request.path);

    OK(veilsum_flush(device));
    request = after_storing(device, VEILSUM_SEND);
    post(device, &request, "/v1/elsewhere");
    CHECK(has_slug(status_of(device).refusal, "no-route") && step_of(device, VEILSUM_SLEEP).wake > now);
    const int32_t http_statuses[] = {0, 502, 200};
    for (size_t reply = 0; reply < 3; reply++) {
        OK(veilsum_flush(device));
        after_storing(device, VEILSUM_SEND);
        OK(veilsum_receive(device, http_statuses[reply], (const uint8_t *)"<html>", 6, now));
        CHECK(has_slug(status_of(device).refusal, http_statuses[reply] == 200 ? "malformed" : "try-again"));
    }
    OK(veilsum_flush(device));
    watched = after_storing(device, VEILSUM_SEND);
    veilsum_close(device);
    CHECK(watched.bytes == NULL);
}

static void words_fit_their_buffer(void) {
    char text[8] = "-------";
    CHECK(veilsum_slug(VEILSUM_TOO_OLD, text, 4) == 7 && memcmp(text, "too\0---", 8) == 0);
    CHECK(veilsum_slug(VEILSUM_TOO_OLD, text, 0) == 7 && text[0] == 't');
    CHECK(veilsum_message(VEILSUM_FULL, text, sizeof text) == veilsum_message(VEILSUM_FULL, NULL, 0));
    CHECK(strcmp(text, "too man") == 0);
    CHECK(has_slug(VEILSUM_OK, "ok") && has_slug(VEILSUM_IN_USE, "in-use") && has_slug(INT32_MIN, "unknown-code"));
}

// What is left of this in the totals is 1.5 + 0.25 in the first hour, and 2 in the second.
static void a_device_reports_and_withdraws(void) {
    VeilsumDevice *device = begun(NULL), *thief = begun(NULL);
    const char *voucher = voucher_for(device, "from-c");
    CHECK(has_slug(veilsum_take_voucher(thief, voucher), "stolen-voucher"));
    veilsum_close(thief);
    OK(veilsum_take_voucher(device, voucher));
    CHECK(status_of(device).phase == VEILSUM_PHASE_ENROLLING);
    OK(record(device, "1.5", since, NULL));
    OK(record(device, "2", since + HOUR, NULL));
    OK(veilsum_flush(device));
    CHECK(run(device) > now && status_of(device).phase == VEILSUM_PHASE_REPORTING && status_of(device).waiting == 0);

    veilsum_close(device);
    OK(veilsum_open(profile.bytes, profile.length, disk.bytes, disk.length, NULL, &device));
    OK(record(device, "0.25", since, NULL));
    OK(veilsum_flush(device));
    run(device);
    CHECK(status_of(device).recorded == 3 && status_of(device).waiting == 0);

    uint32_t flags;
    OK(veilsum_withdraw(device, VEILSUM_NOW, now));
    CHECK(status_of(device).phase == VEILSUM_PHASE_WITHDRAWING);
    run(device);
    CHECK(status_of(device).phase == VEILSUM_PHASE_WITHDRAWN);
    CHECK(record(device, "9", VEILSUM_NOW, &flags) == VEILSUM_OK && flags == VEILSUM_LEFT_OUT);
    CHECK(veilsum_enrol(device, &flat, 1, NULL, VEILSUM_NOW, now) == VEILSUM_HAS_LEFT);
    OK(veilsum_rejoin(device, &flat, 1, NULL, VEILSUM_NOW, now));
    CHECK(status_of(device).phase == VEILSUM_PHASE_REPORTING);
    veilsum_close(device);
}

static void an_erased_device_leaves_nothing(void) {
    VeilsumDevice *device = begun(&(VeilsumOptions){.is_unscheduled = 1});
    OK(veilsum_take_voucher(device, voucher_for(device, "erased")));
    OK(record(device, "40", since, NULL));
    OK(veilsum_flush(device));
    CHECK(run(device) == VEILSUM_NEVER && status_of(device).waiting == 0);
    OK(veilsum_erase(device));
    CHECK(status_of(device).phase == VEILSUM_PHASE_ERASING);
    run(device);
    CHECK(status_of(device).phase == VEILSUM_PHASE_ERASED);
    veilsum_close(device);
}

int main(int count, char **arguments) {
    CHECK(count == 2);
    veilsum = arguments[1];
    now = (int64_t)time(NULL) * 1000000;
    since = now - 24 * HOUR;
    read_file("meter.profile", &profile);

    opening_refuses_damage();
    null_is_refused();
    bad_input_is_named();
    steps_keep_their_order();
    words_fit_their_buffer();
    a_device_reports_and_withdraws();
    an_erased_device_leaves_nothing();
    return 0;
}
