#!/usr/bin/env bash
# Builds, lints and tests the npm package, in Node and in headless Chromium, against two real servers.
#
# It needs Node 20.19 or later, Chromium, and the command: target/debug/veilsum, or the one that $VEILSUM names.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
VEILSUM=$(realpath "${VEILSUM:-${CARGO_TARGET_DIR:-$root/target}/debug/veilsum}")
export VEILSUM
cd "$root/bindings/js"

npm ci --no-audit --no-fund --loglevel error
npm run --silent build
npm run --silent lint
npm test --silent
