// A meter that enrols by voucher, records what its sensor reads, and reports after every round.

#include <stdlib.h>

#include "board.h"
#include "storage.h"
#include "veilsum.h"

#define VOUCHER_RETRY (600 * INT64_C(1000000))

enum { SLUG_SIZE = 32, VOUCHER_SIZE = 512 };

extern const uint8_t profile[];
extern const uint32_t profile_length;

bool veilsum_platform_random(uint8_t *bytes, size_t length) { return board_random(bytes, length); }
void *veilsum_platform_alloc(size_t size) { return malloc(size); }
void veilsum_platform_free(void *block) { free(block); }
void veilsum_platform_halt(void) { board_halt("out of memory, or a bug in the library"); }

static void require(VeilsumCode code) {
    if (code != VEILSUM_OK) {
        char slug[SLUG_SIZE];
        veilsum_slug(code, slug, sizeof slug);
        board_halt(slug);
    }
}

static VeilsumStatus status_of(const VeilsumDevice *device) {
    VeilsumStatus status;
    require(veilsum_status(device, &status));
    return status;
}

static VeilsumDevice *start(void) {
    VeilsumText url, certificate;
    require(veilsum_leader(profile, profile_length, &url, &certificate));
    modem_configure(url, certificate);

    size_t length;
    const uint8_t *state = storage_load(&length);
    VeilsumDevice *device;
    require(veilsum_open(profile, profile_length, state, length, NULL, &device));
    if (status_of(device).phase == VEILSUM_PHASE_NEW) {
        static const VeilsumField attributes[] = {{"tariff", "night"}, {"rooms", "3"}};
        require(veilsum_enrol(device, attributes, sizeof attributes / sizeof *attributes, NULL, VEILSUM_NOW, clock_now()));
    }
    return device;
}

static void send(VeilsumDevice *device, const VeilsumStep *step) {
    size_t length;
    int32_t http_status = modem_post(step->path, step->bytes, step->length, &length);
    uint8_t *reply = malloc(length);
    if (reply == NULL) {
        require(veilsum_receive(device, 0, NULL, 0, clock_now()));
        return;
    }
    modem_read(reply, length);
    require(veilsum_receive(device, http_status, reply, length, clock_now()));
    free(reply);
}

// Returns whether it took a reading from the sensor. The state must be stored, as the count acknowledges earlier readings.
static bool take_reading(VeilsumDevice *device) {
    Reading reading;
    if (!sensor_read(status_of(device).recorded, &reading)) {
        return false;
    }
    const VeilsumField field = {"kwh", reading.kwh};
    uint32_t flags;
    VeilsumCode code = veilsum_record(device, &field, 1, reading.time, clock_now(), &flags);
    if (code == VEILSUM_FULL) {
        return false;
    }
    if (code != VEILSUM_OK || (flags & VEILSUM_LEFT_OUT) != 0) {
        char slug[SLUG_SIZE];
        veilsum_slug(code, slug, sizeof slug);
        sensor_discard(code == VEILSUM_OK ? "left-out" : slug);
    }
    return true;
}

// Inlined, its buffer would stay on the stack while the device makes its keys.
__attribute__((noinline)) static void fetch_voucher(VeilsumDevice *device) {
    char key[VEILSUM_KEY_SIZE], voucher[VOUCHER_SIZE];
    require(veilsum_public_key(device, key));
    if (back_end_voucher(key, voucher, sizeof voucher)) {
        // After a bad one the device still needs a voucher, so it asks again.
        (void)veilsum_take_voucher(device, voucher);
    }
}

int main(void) {
    VeilsumDevice *device = start();
    int64_t next_voucher = 0;
    for (;;) {
        VeilsumStep step;
        int64_t now = clock_now();
        require(veilsum_poll(device, now, &step));
        bool needs_voucher = status_of(device).phase == VEILSUM_PHASE_NEEDS_VOUCHER;
        if (step.kind == VEILSUM_STORE) {
            if (!storage_save(step.bytes, step.length)) {
                board_halt("the state cannot be stored");
            }
            require(veilsum_stored(device));
        } else if (step.kind == VEILSUM_SEND) {
            send(device, &step);
        } else if (needs_voucher && now >= next_voucher) {
            next_voucher = now + VOUCHER_RETRY;
            fetch_voucher(device);
        } else if (!take_reading(device)) {
            clock_sleep(needs_voucher ? next_voucher : step.wake);
        }
    }
}
