#!/usr/bin/env bash
# Runs the kernels' tests on an emulated CPU with 512-bit VAES, which neither qemu nor Valgrind offers. For x86-64 Linux.
#
#   apt-get install bochs bochs-term bochsbios vgabios isolinux syslinux-common xorriso cpio
#   scripts/check_avx512.sh /boot/vmlinuz-VERSION
set -euo pipefail
linux=$(realpath "$1")
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

tests=$(RUSTFLAGS='-C target-feature=+crt-static' cargo test --locked --no-run --lib -p veilsum-core \
  --target x86_64-unknown-linux-gnu --message-format json | grep -o '"executable":"[^"]*' | cut -d'"' -f4)
mkdir "$work/disc"
cp "$tests" "$work/init"
cp "$linux" "$work/disc/linux"
cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 "$work/disc"
cd "$work"
echo init | cpio --quiet -o -H newc >disc/tests

# Linux is kept from the features that Bochs does not emulate well enough for it. It ends with the tests' exit code.
options='console=ttyS0,115200 quiet nolapic mitigations=off clearcpuid=fsrm,erms,aperfmperf,xsaves,xsavec,pku'
options+=' panic=-1 reboot=triple'
echo "default linux initrd=tests $options -- --nocapture --test-threads 1 tile keystream" >disc/isolinux.cfg
xorriso -as mkisofs -quiet -o disc.iso -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table disc 2>/dev/null
cat >bochsrc <<END
cpu: model=corei7_icelake_u, ips=200000000, reset_on_triple_fault=0
megs: 256
ata0-master: type=cdrom, path=disc.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=console
display_library: term
sound: driver=dummy
panic: action=fatal
log: log
END
echo continue >commands
# Bochs draws its screen on a terminal of its own, and stops while nobody reads that.
: >messages
TERM=xterm timeout -k 1 300 script -fqc 'bochs -q -f bochsrc -rc commands' messages >/dev/null &
until screen=$(grep -o '/dev/pts/[0-9]*' messages) || ! kill -0 $!; do sleep 1; done
(stty raw -echo && cat) <"$screen" >/dev/null 2>&1 || true
wait
sed '/exitcode/q' console
grep -q vaes-512 console && grep -q exitcode=0x00000000 console
