// The board under qemu. Its peripherals are played by scripts/emulated_meter.py, at the other end of semihosting.
//
// A command is a letter, the gauges, and fields that each have their length in front.

#include "board.h"

#include <string.h>

#include "startup.h"

enum { SYS_OPEN = 0x01, SYS_WRITE = 0x05, SYS_READ = 0x06, SYS_EXIT = 0x18 };
enum { MODE_READ = 1, MODE_WRITE = 5 };
enum { FLASH_PAGE_SIZE = 256 };

extern const uint8_t state_sectors[];

static uintptr_t semihost(uintptr_t operation, const uintptr_t *arguments) {
    register uintptr_t r0 __asm__("r0") = operation;
    register const uintptr_t *r1 __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

static void transfer(uintptr_t operation, uintptr_t address, size_t length) {
    static uintptr_t input, output;
    if (output == 0) {
        input = semihost(SYS_OPEN, (const uintptr_t[]){(uintptr_t)":tt", MODE_READ, 3});
        output = semihost(SYS_OPEN, (const uintptr_t[]){(uintptr_t)":tt", MODE_WRITE, 3});
    }
    while (length > 0) {
        size_t left = semihost(operation, (const uintptr_t[]){operation == SYS_READ ? input : output, address, length});
        // The other end has gone.
        if (left >= length) {
            semihost(SYS_EXIT, NULL);
        }
        address += length - left;
        length = left;
    }
}

static void put(const void *bytes, size_t length) {
    transfer(SYS_WRITE, (uintptr_t)&length, sizeof length);
    transfer(SYS_WRITE, (uintptr_t)bytes, length);
}

static void put_text(const char *text) { put(text, strlen(text)); }
static void put_number(int64_t number) { put(&number, sizeof number); }
static void get(void *bytes, size_t length) { transfer(SYS_READ, (uintptr_t)bytes, length); }

static int64_t get_number(void) {
    int64_t number = 0;
    get(&number, sizeof number);
    return number;
}

static void command(char letter) {
    Gauges gauges = read_gauges();
    put(&letter, 1);
    put(&gauges, sizeof gauges);
}

void board_halt(const char *why) {
    command('H');
    put_text(why);
    for (;;) {
        semihost(SYS_EXIT, NULL);
    }
}

bool board_random(uint8_t *bytes, size_t length) {
    command('R');
    put_number(length);
    bool has_entropy = get_number() != 0;
    get(bytes, has_entropy ? length : 0);
    return has_entropy;
}

int64_t clock_now(void) {
    command('T');
    return get_number();
}

void clock_sleep(int64_t wake) {
    command('Z');
    put_number(wake);
    get_number();
}

const uint8_t *flash_sector(uint32_t sector) { return state_sectors + sector * FLASH_SECTOR_SIZE; }

void flash_erase(uint32_t sector) {
    command('E');
    put_number(sector * FLASH_SECTOR_SIZE);
    get_number();
}

void flash_program(uint32_t sector, uint32_t offset, const void *bytes, size_t length) {
    for (size_t done = 0; done < length; done += FLASH_PAGE_SIZE) {
        command('P');
        put_number(sector * FLASH_SECTOR_SIZE + offset + done);
        put((const uint8_t *)bytes + done, length - done < FLASH_PAGE_SIZE ? length - done : FLASH_PAGE_SIZE);
        get_number();
    }
}

bool sensor_read(uint64_t stored, Reading *reading) {
    command('S');
    put_number((int64_t)stored);
    bool has_reading = get_number() != 0;
    get(reading, has_reading ? sizeof *reading : 0);
    return has_reading;
}

void sensor_discard(const char *why) {
    command('D');
    put_text(why);
}

void modem_configure(VeilsumText url, VeilsumText certificate) {
    command('C');
    put(url.start, url.length);
    put(certificate.start, certificate.length);
}

int32_t modem_post(const char *path, const uint8_t *body, size_t length, size_t *reply_length) {
    command('M');
    put_text(path);
    put(body, length);
    *reply_length = (size_t)get_number();
    return (int32_t)get_number();
}

void modem_read(uint8_t *reply, size_t length) {
    command('B');
    get(reply, length);
}

bool back_end_voucher(const char *key, char *voucher, size_t capacity) {
    command('V');
    put_text(key);
    put_number(capacity);
    size_t length = (size_t)get_number();
    get(voucher, length);
    return length > 0;
}
