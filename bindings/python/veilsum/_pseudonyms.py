"""Pseudonyms from any t of T servers."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import pyarrow as pa

from veilsum import _native
from veilsum._frames import Path
from veilsum._notes import is_second, problem


def pseudonymize(
    client: Path,
    values: Iterable[Any],
    *,
    backend: Literal["tables", "lwe"] = "tables",
    quorum: Sequence[int] | None = None,
    retry_for: float = 15,
    look_alike_ids: bool = False,
) -> list[str | None]:
    """The pseudonym of each of `values`, as `veilsum pseudonymize` gives it to the client whose folder this is.

    They are text or integers, in a list or a column of any frame. Missing and blank ones stay as they are. Each
    distinct value is evaluated once, and a call that was interrupted goes on where it stopped. Values that are
    pseudonyms already are refused; `look_alike_ids` takes ids that only look like them.

    After `veilsum oprf cache on`, the folder keeps its pseudonyms, and an id that comes again needs no server. A note
    is logged when the servers' material will last less than 14 days.
    """
    is_lwe = is_second(backend, "back end", "tables", "lwe")
    if any(not 0 < server < 256 for server in quorum or ()):
        raise problem(f"{quorum} is not a quorum", "give the servers' numbers, such as [1, 3]")
    texts = _texts(values)
    distinct = list({text for text in texts if text is not None})
    servers = None if quorum is None else list(quorum)
    found = _native.pseudonymize(client, distinct, is_lwe, servers, retry_for, look_alike_ids)
    pseudonyms = dict(zip(distinct, found, strict=True))
    return [None if text is None else pseudonyms[text] for text in texts]


def _texts(values: Any) -> list[str | None]:  # noqa: ANN401
    fix = "give a list or a column of text or of integers; a float may have lost digits or leading zeros"
    if isinstance(values, (str, bytes)):
        raise problem("the ids are a single value", fix)
    try:
        is_arrow = hasattr(values, "__arrow_c_stream__") and not hasattr(values, "iloc")
        cells = (pa.chunked_array(values) if is_arrow else pa.array(values, from_pandas=True)).to_pylist()
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise problem(f"the ids cannot be read: {error}", fix) from error
    if others := {type(cell) for cell in cells} - {str, int, type(None)}:
        raise problem(f"an id is a {others.pop().__name__}", fix)
    return [None if cell is None else str(cell) for cell in cells]
