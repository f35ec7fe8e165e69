# shellcheck shell=bash
# Source this for `cross_cargo`, which builds for a target that the installed Rust may lack.
#
# It then takes Rust from conda-forge, with micromamba, into target/cross or $VEILSUM_CROSS. With rustup, `rustup target add`
# does the same job.

cross_prefix=${VEILSUM_CROSS:-$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)/target/cross}

has_target() { [ -d "$(rustc --print target-libdir --target "$1")" ]; }

# cross_cargo TARGET COMMAND ARGUMENTS...
cross_cargo() (
  target=$1 command=$2
  shift 2
  if ! has_target "$target"; then
    [ -x "$cross_prefix/bin/rustc" ] || micromamba create --quiet --yes --prefix "$cross_prefix" --channel conda-forge \
      rust=1.94 rust-src=1.94 rust-std-wasm32-unknown-unknown=1.94 >&2 || exit
    PATH=$cross_prefix/bin:$PATH
  fi
  # conda-forge has no standard library for microcontrollers, so that is built from its source.
  has_target "$target" || export RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD=core,alloc
  cargo "$command" --target "$target" "$@"
)
