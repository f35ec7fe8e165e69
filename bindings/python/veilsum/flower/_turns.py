"""Holding a client to one line of steps.

Flower may run several messages at once, each on its own copy of the node's context. Two that masked under one label, or
answered different roll calls, would give the update away. So each step leaves a token in a file as well as in the
context, and only the copy that has the file's token may go on.
"""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO


class Turn:
    """The file, while no other message can take a step."""

    def __init__(self, file: TextIO) -> None:
        self._file, self.token = file, file.read()

    def advance(self) -> str:
        """The next token. It is on disk before any reply leaves."""
        self._file.seek(0)
        self._file.write(token := secrets.token_hex(16))
        self._file.truncate()
        self._file.flush()
        os.fsync(self._file.fileno())
        return token


@contextmanager
def turn(key_path: str | os.PathLike[str], kind: str) -> Iterator[Turn]:
    descriptor = os.open(f"{os.fspath(key_path)}.{kind}-turn", os.O_RDWR | os.O_CREAT, 0o600)
    with open(descriptor, "r+", encoding="ascii", errors="replace") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield Turn(file)
