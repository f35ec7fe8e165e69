"""SQL over data streams that no server can read.

`run` plays every role in this process. `Device` and `Analyst` are the parties of a deployment. Notes on what was
skipped, rounded, hidden, sealed or held go to the logger `veilsum`, as warnings.
"""

from veilsum._pseudonyms import pseudonymize
from veilsum._streams import Admitted, Amended, Analyst, Device, Upload, admit, amend, run
from veilsum._sums import SumParty, Totals, secure_sum, sum_totals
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
