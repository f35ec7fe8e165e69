// A save goes to the spare sector, its header last, and then erases the other sector. An old state must not stay: it holds
// what the device has been told to forget, and going back to it could use a mask twice.

#include "storage.h"

#include <string.h>

#include "board.h"

typedef struct {
    uint32_t sequence;
    uint32_t length;
    uint32_t checksum;
} Header;

enum { CAPACITY = FLASH_SECTOR_SIZE - sizeof(Header) };

static uint32_t spare, sequence;

static uint32_t crc32(uint32_t crc, const uint8_t *bytes, size_t length) {
    for (size_t index = 0; index < length; index++) {
        crc ^= bytes[index];
        for (int bit = 0; bit < 8; bit++) {
            crc = (crc >> 1) ^ (0xedb88320u & -(crc & 1));
        }
    }
    return crc;
}

static uint32_t checksum(const Header *header, const uint8_t *bytes) {
    return ~crc32(crc32(UINT32_MAX, (const uint8_t *)header, offsetof(Header, checksum)), bytes, header->length);
}

static const uint8_t *value_in(uint32_t sector) { return flash_sector(sector) + sizeof(Header); }

// A sector that is blank or half written has sequence 0.
static Header header_of(uint32_t sector) {
    Header header;
    memcpy(&header, flash_sector(sector), sizeof header);
    bool is_whole = header.length <= CAPACITY && header.checksum == checksum(&header, value_in(sector));
    return is_whole ? header : (Header){0};
}

const uint8_t *storage_load(size_t *length) {
    const Header headers[2] = {header_of(0), header_of(1)};
    uint32_t newest = headers[1].sequence > headers[0].sequence;
    spare = 1 - newest;
    sequence = headers[newest].sequence;
    // Even a sector that reads as blank may have lost power while it was erased.
    flash_erase(spare);
    *length = headers[newest].length;
    return sequence > 0 ? value_in(newest) : NULL;
}

bool storage_save(const uint8_t *bytes, size_t length) {
    if (length > CAPACITY) {
        return false;
    }
    Header header = {.sequence = sequence + 1, .length = length};
    header.checksum = checksum(&header, bytes);
    flash_program(spare, sizeof header, bytes, length);
    flash_program(spare, 0, &header, sizeof header);
    if (header_of(spare).sequence != header.sequence) {
        flash_erase(spare);
        return false;
    }
    sequence = header.sequence;
    spare = 1 - spare;
    flash_erase(spare);
    return true;
}
