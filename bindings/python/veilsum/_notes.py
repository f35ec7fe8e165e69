"""What the command line prints as notes, and the form of its errors."""

import logging
from collections.abc import Iterable

from veilsum.errors import InputError


def tell(notes: Iterable[str]) -> None:
    for note in notes:
        logging.getLogger("veilsum").warning("note: %s", note)


def problem(cause: str, fix: str) -> InputError:
    return InputError(f"{cause}\n  fix: {fix}")


def is_second(value: str, name: str, first: str, second: str) -> bool:
    """Which of two choices `value` is."""
    if value not in (first, second):
        raise problem(f"{value!r} is not a {name}", f"use {first!r} or {second!r}")
    return value == second
