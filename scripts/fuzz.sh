#!/usr/bin/env bash
# Fuzzes each parser for SECONDS, with overflow checks on. It needs `cargo install cargo-fuzz`, and works on stable Rust.
# Usage: fuzz.sh [SECONDS [TARGET...]]
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1:-120}
targets=${*:2}
work=${CARGO_TARGET_DIR:-$PWD/target}/fuzz
export CARGO_PROFILE_RELEASE_LTO=false RAYON_NUM_THREADS=1
options=(--fuzz-dir tools/fuzz --target-dir "$work" --sanitizer none --codegen-units 16)

# A line of a target's seeds is one input, with escapes as for printf.
seed() {
  local number=0 line
  while IFS= read -r line; do printf %b "$line" >"$2/seed-$((number += 1))"; done <"$1"
}

for target in ${targets:-$(cargo fuzz list --fuzz-dir tools/fuzz)}; do
  corpus=$work/corpus/$target
  mkdir -p "$corpus"
  [ ! -f "tools/fuzz/seeds/$target.txt" ] || seed "tools/fuzz/seeds/$target.txt" "$corpus"
  [ "$target" != tasks ] || for file in examples/{,*/}*.toml; do cp "$file" "$corpus/${file//\//-}"; done
  cargo fuzz run "${options[@]}" "$target" "$corpus" -- -artifact_prefix="$work/$target-" \
    -max_total_time="$seconds" -max_len=1024 -timeout=20 -rss_limit_mb=2048 -verbosity=0 -print_final_stats=1
done
