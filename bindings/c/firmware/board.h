// All that the meter needs from its hardware. A port replaces board.c, startup.c and memory.ld.

#ifndef BOARD_H
#define BOARD_H

#include "veilsum.h"

enum { FLASH_SECTOR_SIZE = 4096 };

typedef struct {
    int64_t time;
    char kwh[16];
} Reading;

// Logs why the meter cannot go on, and resets it.
_Noreturn void board_halt(const char *why);

// Fills `bytes` from a true random generator.
bool board_random(uint8_t *bytes, size_t length);

// Microseconds since 1970.
int64_t clock_now(void);

// Returns at `wake`, or earlier if the sensor has a new reading.
void clock_sleep(int64_t wake);

// Two sectors of NOR flash. Erasing sets every bit, and programming clears some.
const uint8_t *flash_sector(uint32_t sector);
void flash_erase(uint32_t sector);
void flash_program(uint32_t sector, uint32_t offset, const void *bytes, size_t length);

// The sensor keeps each reading until it hears that the meter has `stored` that many, or that it has refused the reading.
bool sensor_read(uint64_t stored, Reading *reading);
void sensor_discard(const char *why);

// A modem that does HTTP and TLS itself. A POST returns the status, or 0 if no reply came, and the length of the reply's
// body. `modem_read` then fetches that.
void modem_configure(VeilsumText url, VeilsumText certificate);
int32_t modem_post(const char *path, const uint8_t *body, size_t length, size_t *reply_length);
void modem_read(uint8_t *reply, size_t length);

// Asks the maker's back end for a voucher. Returns false if it gets none, or one that does not fit.
bool back_end_voucher(const char *key, char *voucher, size_t capacity);

#endif
