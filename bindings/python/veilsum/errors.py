"""What can go wrong. The text of each is what the command line prints after `error: `."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from veilsum._streams import Upload


class Error(Exception):
    """The base of all of veilsum's exceptions."""

    def __str__(self) -> str:
        return str(self.args[0])


class TaskError(Error, ValueError):
    """The task cannot be read, or is not valid."""


class QueryError(Error, ValueError):
    """The SQL, the request or epsilon cannot be answered."""


class InputError(Error, ValueError):
    """A file, a frame, an array or a party's folder is wrong."""


class StorageError(Error):
    """This party's own database cannot be used, or a server's archive."""


class RoundError(Error):
    """A round of a sum has no totals, or did not count this party."""


class RefusedError(Error):
    """A server refused. `reason` is its word for why, such as `over-budget` or `cancelled`."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message, reason)
        self.reason = reason


class UnavailableError(RefusedError):
    """A server is down, busy or without its storage, so the same call may succeed later."""


class UploadError(Error):
    """Some rows were late or refused, or still wait in the outbox. `upload` counts them, and the others."""

    def __init__(self, message: str, upload: Upload) -> None:
        super().__init__(message, upload)
        self.upload = upload
