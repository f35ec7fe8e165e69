// One value in two sectors of flash. A power cut during a save leaves the old value or the new one.

#ifndef STORAGE_H
#define STORAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Returns the value, or NULL if none was ever saved. Call it once, before any save. The bytes last until the next save.
const uint8_t *storage_load(size_t *length);

// Returns true once the value is durable and the old one is gone.
bool storage_save(const uint8_t *bytes, size_t length);

#endif
