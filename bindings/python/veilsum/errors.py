"""What can go wrong. The text of each is what the command line prints after `error: `.

The first classes are those of PEP 249, by which a tool that knows only the DB-API sorts the others.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from veilsum._streams import Upload


class Error(Exception):
    """The base of all of veilsum's exceptions."""

    def __str__(self) -> str:
        return str(self.args[0])


class Warning(Exception):
    """PEP 249 asks for it. It is never raised, as notes go to the logger."""


class InterfaceError(Error):
    """A connection or a cursor was used after it was closed."""


class DatabaseError(Error):
    """The base of the errors that a query can raise."""


class DataError(DatabaseError):
    """The base of `InputError`."""


class OperationalError(DatabaseError):
    """The base of `RefusedError` and `StorageError`."""


class IntegrityError(DatabaseError):
    """PEP 249 asks for it. It is never raised, as nothing is written."""


class InternalError(DatabaseError):
    """PEP 249 asks for it. It is never raised, as there are no transactions."""


class ProgrammingError(DatabaseError):
    """A cursor has no answer to fetch from. It is also the base of `QueryError` and `TaskError`."""


class NotSupportedError(DatabaseError):
    """The method is for databases that can be written to."""


class TaskError(ProgrammingError, ValueError):
    """The task cannot be read, or is not valid."""


class QueryError(ProgrammingError, ValueError):
    """The SQL, the request or epsilon cannot be answered."""


class InputError(DataError, ValueError):
    """A file, a frame, an array or a party's folder is wrong."""


class StorageError(OperationalError):
    """This party's own database cannot be used, or a server's archive."""


class RoundError(Error):
    """A round of a sum has no totals, or did not count this party."""


class RefusedError(OperationalError):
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
