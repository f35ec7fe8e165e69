"""SQL over data streams that no server can read.

`run` plays every role in this process. `Device` and `Analyst` are the parties of a deployment. Notes on what was
skipped, rounded, hidden, sealed or held go to the logger `veilsum`, as warnings.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from veilsum.errors import (
    Error,
    InputError,
    QueryError,
    RefusedError,
    RoundError,
    StorageError,
    TaskError,
    UnavailableError,
    UploadError,
)

if TYPE_CHECKING:
    from veilsum._pseudonyms import pseudonymize
    from veilsum._streams import Admitted, Amended, Analyst, Device, Upload, admit, amend, run
    from veilsum._sums import SumParty, Totals, secure_sum, sum_totals
else:
    # The command starts in this package too, and must not wait for PyArrow, NumPy and DuckDB to load.
    def __getattr__(name: str) -> object:
        if name in __all__:
            for module in ["_streams", "_sums", "_pseudonyms"]:
                if name in (found := vars(import_module(f"veilsum.{module}"))):
                    return globals().setdefault(name, found[name])
        raise AttributeError(f"module 'veilsum' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "Admitted",
    "Amended",
    "Analyst",
    "Device",
    "Error",
    "InputError",
    "QueryError",
    "RefusedError",
    "RoundError",
    "StorageError",
    "SumParty",
    "TaskError",
    "Totals",
    "UnavailableError",
    "Upload",
    "UploadError",
    "admit",
    "amend",
    "pseudonymize",
    "run",
    "secure_sum",
    "sum_totals",
]
