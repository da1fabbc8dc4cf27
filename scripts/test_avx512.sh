#!/usr/bin/env bash
# Runs a test executable on a processor with AVX-512, as Bochs emulates it. docs/kernels.md says how to call it.
# Needs Debian's bochs, bochs-term, bochsbios, vgabios, isolinux, syslinux-common, genisoimage and cpio.
set -euo pipefail
if [ $# -lt 2 ]; then
    echo "usage: $0 VMLINUZ TEST_EXECUTABLE [FILTER...]" >&2
    exit 2
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/root" "$work/iso"
cp "$1" "$work/iso/linux"
cp "$2" "$work/root/init"
ldd "$2" | grep -o '/[^ ]*' | xargs cp -L --parents -t "$work/root"
shift 2
cd "$work"

(cd root && find . | cpio -o -H newc --quiet) > iso/initrd
cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 iso
# The compacted XSAVE formats (321 is XSAVEC) are left out, so that the kernel relies on the plainest one.
# The kernel hands options that it does not know to the tests as filters, so running all of them takes a filter too.
cat > iso/isolinux.cfg <<END
default tests
label tests
  kernel linux
  append initrd=initrd console=ttyS0,115200 quiet mitigations=off noxsaves clearcpuid=321 -- --color=never ${*:-::}
END
genisoimage -quiet -o boot.iso -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table iso
cat > bochsrc <<END
megs: 512
cpu: model=corei7_skylake_x, ips=100000000
ata0-master: type=cdrom, path=boot.iso, status=inserted
boot: cdrom
display_library: term
com1: enabled=1, mode=file, dev=console.txt
sound: driver=dummy
speaker: enabled=0
log: /dev/null
END
echo continue > commands
touch console.txt messages

# Bochs wants a terminal. The tests are the first process, so the kernel panics when they end.
TERM=xterm script -qc 'echo $$ > pid; exec bochs-bin -q -f bochsrc -rc commands' /dev/null > messages < /dev/null &
bochs=$!
trap 'kill -KILL "$(cat pid)" 2> /dev/null || true; rm -rf "$work"' EXIT
wait_for() {
    while kill -0 "$bochs" 2> /dev/null && ! grep -qa "$1" "$2"; do sleep 1; done
}
# It draws its screen on a second terminal, and would stop when that is full.
wait_for 'connected to screen' messages
screen=$(grep -a 'connected to screen' messages | grep -ao '/dev/pts/[0-9]*') || { cat messages >&2; exit 1; }
stty -F "$screen" raw -echo
cat "$screen" > /dev/null 2>&1 &
wait_for 'end Kernel panic' console.txt
sed '/Kernel panic/q' console.txt
grep -q 'kill init! exitcode=0x00000000' console.txt
if ! grep -q 'running [1-9]' console.txt; then
    echo "error: no test ran" >&2
    exit 1
fi
