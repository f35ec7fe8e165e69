#!/usr/bin/env bash
# Runs a party of a sum on an emulated Cortex-M4, set-up included, against an aggregator and other parties on the host.
# It checks the totals, and prints the party's flash, RAM and instructions.
#
#   apt-get install qemu-system-arm gcc-arm-none-eabi libnewlib-arm-none-eabi
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/toolchain.sh
out=${CARGO_TARGET_DIR:-target}
built=$out/thumbv7em-none-eabihf/firmware
board=bindings/c/firmware

cross_cargo thumbv7em-none-eabihf rustc --quiet --locked -p veilsum-sum-firmware --lib --profile firmware \
  --crate-type staticlib -- -D warnings
# The board and the flags are the meter's.
arm-none-eabi-gcc -std=c11 -Os -ffunction-sections -fdata-sections -mcpu=cortex-m4 -mthumb -mfloat-abi=hard \
  -mfpu=fpv4-sp-d16 -I bindings/c/include -DVEILSUM_NO_OS -nostartfiles --specs=nano.specs \
  -T tools/sum-firmware/memory.ld -Wl,--gc-sections,--no-enum-size-warning,-z,noexecstack \
  "$board/board.c" "$board/startup.c" "$built/libveilsum_sum_firmware.a" -o "$built/sum-party.elf"
arm-none-eabi-size "$built/sum-party.elf" | awk 'NR == 2 { print "Flash: " $1 + $2 " bytes" }'

cargo run --quiet --locked -p veilsum-sum-firmware -- "$built/sum-party.elf"
