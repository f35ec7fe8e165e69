"""The `veilsum` command, which is also `python -m veilsum`."""

import os
import signal
import sys

from veilsum import _native


def main() -> int:
    # Python's handler only sets a flag, which nothing would read before the command had ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # As a Rust program does, fill any closed standard stream. Otherwise a file could take its number, and its output.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    return _native.command(["veilsum", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
