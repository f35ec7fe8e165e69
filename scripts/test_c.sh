#!/usr/bin/env bash
# Checks the C library against two real servers: from C, from Kotlin, and as firmware whose power is cut. It uses
# target/debug/veilsum, which `cargo test` builds, or $VEILSUM. With --write-header it only generates the header.
#
#   apt-get install qemu-system-arm gcc-arm-none-eabi libnewlib-arm-none-eabi make valgrind curl maven
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/toolchain.sh
veilsum=${VEILSUM:-target/debug/veilsum}
header=bindings/c/include/veilsum.h
mkdir -p target/c

# Another version would lay the header out differently.
version=0.29.4
PATH=$PWD/target/cbindgen/bin:$PATH
[ "$(cbindgen --version 2>/dev/null)" = "cbindgen $version" ] ||
  cargo install --quiet --locked --debug --root target/cbindgen "cbindgen@$version"
cbindgen --quiet --config bindings/c/cbindgen.toml bindings/c/src/lib.rs >target/c/veilsum.h
if [ "${1:-}" = --write-header ]; then
  exec cp target/c/veilsum.h "$header"
fi
diff -u "$header" target/c/veilsum.h || { echo "$header is out of date; run $0 --write-header" >&2 && exit 1; }

cargo test --quiet --locked --target-dir target -p veilsum-c
cargo build --quiet --locked --target-dir target -p veilsum-c
cross_cargo thumbv7em-none-eabihf rustc --quiet --locked --target-dir target -p veilsum-c --profile firmware \
  --crate-type staticlib -- -D warnings
# C gets the static library, and Kotlin the shared one.
gcc -std=c11 -g -Wall -Wextra -Wconversion -Wpedantic -Werror -fanalyzer -I bindings/c/include bindings/c/tests/api.c \
  target/debug/libveilsum_c.a -lpthread -ldl -lm -Wl,--wrap=free -o target/c/api
mvn --quiet --batch-mode --file bindings/c/kotlin/pom.xml

python3 scripts/check_c_hosts.py "$veilsum"
python3 scripts/cut_power.py "$veilsum"
python3 scripts/measure_firmware.py "$veilsum"
