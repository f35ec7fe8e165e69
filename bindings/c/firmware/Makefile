# make PROFILE=meter.profile builds meter.elf. docs/c.md says how to build LIBRARY.

PROFILE ?= meter.profile
LIBRARY ?= ../../../target/thumbv7em-none-eabihf/firmware/libveilsum_c.a
OUT ?= meter.elf

CC = arm-none-eabi-gcc
CFLAGS = -std=c11 -Os -Wall -Wextra -Wconversion -Werror -fanalyzer -ffunction-sections -fdata-sections \
	-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 -I../include -DVEILSUM_NO_OS
# No enum crosses the library's interface, so it does not matter that Rust's are wider.
LDFLAGS = -nostartfiles --specs=nano.specs -T memory.ld -Wl,--gc-sections,--no-enum-size-warning,-z,noexecstack
# These come from the C library, whose versions are smaller than those in Rust's archive.
COPYING = $(foreach name,memcpy memmove memset memclr,-Wl,-u,__aeabi_$(name)) -lc
SOURCES = main.c storage.c board.c startup.c profile.S

$(OUT): $(SOURCES) $(wildcard *.h) ../include/veilsum.h memory.ld $(PROFILE) $(LIBRARY)
	$(CC) $(CFLAGS) -DPROFILE='"$(PROFILE)"' $(LDFLAGS) $(SOURCES) $(COPYING) $(LIBRARY) -o $@
