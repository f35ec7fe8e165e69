// From reset to `main` on Arm's MPS2 board with a Cortex-M4, and the arena that `malloc` draws on.

#include "startup.h"

#include <string.h>

#include "board.h"

#define COPROCESSOR_ACCESS (*(volatile uint32_t *)0xe000ed88)
#define TIMER_CONTROL (*(volatile uint32_t *)0x40000000)
#define TIMER_VALUE (*(volatile uint32_t *)0x40000004)
#define TIMER_RELOAD (*(volatile uint32_t *)0x40000008)
#define STACK_PAINT 0x5ca1ab1eu

// memory.ld places these.
extern uint32_t stack_start[], stack_end[];
extern uint8_t data_image[], data_start[], data_end[], heap_start[], heap_end[];

int main(void);
void reset(void);
void *_sbrk(ptrdiff_t more);

static size_t heap_bytes;

static size_t distance(const void *start, const void *end) { return (uintptr_t)end - (uintptr_t)start; }

void reset(void) {
    // The hard-float calling convention may use the FPU's registers anywhere.
    COPROCESSOR_ACCESS |= 0xfu << 20;
    __asm__ volatile("dsb; isb" ::: "memory");
    memcpy(data_start, data_image, distance(data_start, data_end));
    memset(data_end, 0, distance(data_end, heap_start));

    uintptr_t in_use;
    __asm__ volatile("mov %0, sp" : "=r"(in_use));
    for (volatile uint32_t *word = stack_start; (uintptr_t)word < in_use; word++) {
        *word = STACK_PAINT;
    }
    TIMER_RELOAD = UINT32_MAX;
    TIMER_CONTROL = 1;
    main();
}

static void fault(void) { board_halt("a processor fault"); }

static const struct {
    const void *stack;
    void (*handlers[3])(void);
} vectors __attribute__((section(".vectors"), used)) = {stack_end, {reset, fault, fault}};

void *_sbrk(ptrdiff_t more) {
    if (more < 0 || (size_t)more > distance(heap_start, heap_end) - heap_bytes) {
        return (void *)-1;
    }
    heap_bytes += (size_t)more;
    return heap_start + heap_bytes - more;
}

Gauges read_gauges(void) {
    // The timer stands still meanwhile, so that it counts only the firmware's own work.
    TIMER_CONTROL = 0;
    const uint32_t *deepest = stack_start;
    while (*deepest == STACK_PAINT) {
        deepest++;
    }
    Gauges gauges = {distance(data_start, heap_start), heap_bytes, distance(deepest, stack_end), ~TIMER_VALUE};
    TIMER_CONTROL = 1;
    return gauges;
}
