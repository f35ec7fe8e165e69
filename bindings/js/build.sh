#!/usr/bin/env bash
# Builds the package into dist/.
set -euo pipefail
cd "$(dirname "$0")/../.."
source scripts/toolchain.sh
out=bindings/js/dist

cross_cargo wasm32-unknown-unknown build --locked --profile web -p veilsum-wasm
rm -rf "$out"
bindings/js/node_modules/.bin/tsc --project bindings/js
install -m 644 "${CARGO_TARGET_DIR:-target}/wasm32-unknown-unknown/web/veilsum_wasm.wasm" "$out/veilsum.wasm"
cp LICENSE-APACHE LICENSE-MIT "$out"
