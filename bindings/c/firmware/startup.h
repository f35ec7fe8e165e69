// What the firmware has used since its reset.

#ifndef STARTUP_H
#define STARTUP_H

#include <stdint.h>

typedef struct {
    uint32_t static_bytes;
    // High-water marks. The heap's includes the allocator's headers and holes.
    uint32_t heap_bytes;
    uint32_t stack_bytes;
    // Of a 25 MHz timer.
    uint32_t ticks;
} Gauges;

Gauges read_gauges(void);

#endif
