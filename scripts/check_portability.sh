#!/usr/bin/env bash
# Builds the device side for a Cortex-M4 and for WebAssembly, prints its size, holds it to the test vectors under Node,
# and runs the kernels' tests for 64-bit ARM under qemu. For Linux. It needs Node, and
#
#   apt-get install qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
#   rustup target add thumbv7em-none-eabihf wasm32-unknown-unknown aarch64-unknown-linux-gnu
#
# A toolchain with rust-src in place of the first target will do, such as conda-forge's.
set -euo pipefail
cd "$(dirname "$0")/.."
out=${CARGO_TARGET_DIR:-target}

firmware() {
  local target=$1 bootstrap=() from_source=()
  shift
  if [ ! -d "$(rustc --print target-libdir --target "$target")" ]; then
    bootstrap=(RUSTC_BOOTSTRAP=1) from_source=(-Zbuild-std=core,alloc)
  fi
  env "${bootstrap[@]}" cargo rustc --quiet --locked "${from_source[@]}" --profile firmware --target "$target" \
    -p veilsum-firmware "$@"
}

firmware thumbv7em-none-eabihf --crate-type staticlib
library=$out/thumbv7em-none-eabihf/firmware/libveilsum_firmware.a
for entry in stream proof sum; do
  "$(rustc --print target-libdir)/../bin/rust-lld" -flavor gnu --gc-sections --entry=$entry \
    --defsym=receive=1 --defsym=send=1 "$library" -o "$library.$entry"
  size "$library.$entry" | awk -v entry=$entry 'NR == 2 { print entry ": " $1 " bytes of code and constants for Cortex-M4" }'
done

firmware wasm32-unknown-unknown --crate-type cdylib
module=$out/wasm32-unknown-unknown/firmware/veilsum_firmware.wasm
echo "all: $(wc -c <"$module") bytes of WebAssembly"
node tools/firmware/vectors.mjs "$module"

CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
  CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu" \
  cargo test --quiet --locked --target aarch64-unknown-linux-gnu --tests -p veilsum-core -p veilsum-sfss -p veilsum-validity \
  -- --skip 50_000_streams # It takes minutes there.
