"""SQL over data streams that no server can read.

`run` plays every role in this process. `Device` and `Analyst` are the parties of a deployment, and `connect`
gives the analyst a DB-API connection. Notes on what was skipped, rounded, hidden, sealed or held go
to the logger `veilsum`, as warnings.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from veilsum.errors import (
    DatabaseError,
    DataError,
    Error,
    InputError,
    IntegrityError,
    InterfaceError,
    InternalError,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
    QueryError,
    RefusedError,
    RoundError,
    StorageError,
    TaskError,
    UnavailableError,
    UploadError,
)

# It is left out of `__all__`, so that `import *` does not hide Python's own.
from veilsum.errors import Warning as Warning

if TYPE_CHECKING:
    from veilsum._dbapi import Connection, Cursor, connect
    from veilsum._dbapi_types import (
        BINARY,
        DATETIME,
        NUMBER,
        ROWID,
        STRING,
        Binary,
        Date,
        DateFromTicks,
        Time,
        TimeFromTicks,
        Timestamp,
        TimestampFromTicks,
    )
    from veilsum._pseudonyms import pseudonymize
    from veilsum._streams import Admitted, Amended, Analyst, Device, Upload, admit, amend, run
    from veilsum._sums import SumParty, Totals, secure_sum, sum_totals
else:
    # The command starts in this package too, and must not wait for PyArrow, NumPy and DuckDB to load.
    def __getattr__(name: str) -> object:
        if name in __all__:
            for module in ["_streams", "_sums", "_pseudonyms", "_dbapi_types", "_dbapi"]:
                if name in (found := vars(import_module(f"veilsum.{module}"))):
                    return globals().setdefault(name, found[name])
        raise AttributeError(f"module 'veilsum' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


apilevel = "2.0"
threadsafety = 2
paramstyle = "qmark"

__all__ = [
    "Admitted",
    "Amended",
    "Analyst",
    "BINARY",
    "Binary",
    "Connection",
    "Cursor",
    "DATETIME",
    "DataError",
    "DatabaseError",
    "Date",
    "DateFromTicks",
    "Device",
    "Error",
    "InputError",
    "IntegrityError",
    "InterfaceError",
    "InternalError",
    "NUMBER",
    "NotSupportedError",
    "OperationalError",
    "ProgrammingError",
    "QueryError",
    "ROWID",
    "RefusedError",
    "RoundError",
    "STRING",
    "StorageError",
    "SumParty",
    "TaskError",
    "Time",
    "TimeFromTicks",
    "Timestamp",
    "TimestampFromTicks",
    "Totals",
    "UnavailableError",
    "Upload",
    "UploadError",
    "admit",
    "amend",
    "apilevel",
    "connect",
    "paramstyle",
    "pseudonymize",
    "run",
    "secure_sum",
    "sum_totals",
    "threadsafety",
]
