#!/usr/bin/env bash
# Measures a party of a sum for a Cortex-M4, holds the device's cryptography to the test vectors as WebAssembly under Node,
# and runs the kernels' tests for 64-bit ARM under qemu. For Linux. It needs Node, and
#
#   apt-get install qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
#   rustup target add aarch64-unknown-linux-gnu
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/toolchain.sh
out=${CARGO_TARGET_DIR:-target}

firmware() { cross_cargo "$1" rustc --quiet --locked --profile firmware -p veilsum-firmware --crate-type "$2"; }

# scripts/test_c.sh measures a whole device of a stream.
firmware thumbv7em-none-eabihf staticlib
library=$out/thumbv7em-none-eabihf/firmware/libveilsum_firmware.a
"$(rustc --print target-libdir)/../bin/rust-lld" -flavor gnu --gc-sections --entry=sum \
  --defsym=receive=1 --defsym=send=1 "$library" -o "$library.sum"
size "$library.sum" | awk 'NR == 2 { print "sum: " $1 " bytes of code and constants for Cortex-M4" }'

firmware wasm32-unknown-unknown cdylib
node tools/firmware/vectors.mjs "$out/wasm32-unknown-unknown/firmware/veilsum_firmware.wasm"

CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
  CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu" \
  cargo test --quiet --locked --target aarch64-unknown-linux-gnu --tests -p veilsum-core -p veilsum-sfss -p veilsum-validity \
  -- --skip 50_000_streams # It takes minutes there.
