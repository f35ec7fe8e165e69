"""The templates of `to_char`, `to_timestamp` and `to_date`, such as `YYYY-MM-DD`, in terms of `strftime`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime

from veilsum.console.postgres._problems import UNSUPPORTED, Problem
from veilsum.console.postgres._syntax import quoted

# Each field's code, and its code after `FM`, which drops padding.
_CODES = {
    "YYYY": ("%Y", "%Y"),
    "IYYY": ("%G", "%G"),
    "YY": ("%y", "%-y"),
    "MM": ("%m", "%-m"),
    "DDD": ("%j", "%-j"),
    "DD": ("%d", "%-d"),
    "ID": ("%u", "%u"),
    "HH24": ("%H", "%-H"),
    "HH12": ("%I", "%-I"),
    "HH": ("%I", "%-I"),
    "MI": ("%M", "%-M"),
    "SS": ("%S", "%-S"),
    "MS": ("%g", "%g"),
    "US": ("%f", "%f"),
}
_NAMES = {"MONTH": "%B", "MON": "%b", "DAY": "%A", "DY": "%a", "AM": "%p", "PM": "%p"}
_NUMBERS = {"Q": "quarter({})", "D": "(dayofweek({}) + 1)", "IW": "week({})", "WW": "((dayofyear({}) + 6) // 7)"}
_OFFSETS = ["TZH:TZM", "TZHTZM"]
_OTHERS = "SSSS IDDD IYY YYY Y,YYY IY CC RM TZH TZM TZ OF FF FX TM TH BC AD B.C. A.D. A.M. P.M. Y I J W".split()

_FIELDS = sorted([*_CODES, *_NAMES, *_NUMBERS, *_OFFSETS, *_OTHERS], key=len, reverse=True)
_PART = re.compile(rf'"([^"]*)"|(FM)?({"|".join(map(re.escape, _FIELDS))})|(.)', re.IGNORECASE | re.DOTALL)
_NUMERIC = re.compile(r"(?=.*[09])(FM|MI|PR|EEEE|[^A-Z]|[DGLSV])*", re.IGNORECASE)
_READABLE = "YYYY MM DDD DD HH24 HH12 HH MI SS MS US".split()


def to_char(value: str, template: str | None) -> str:
    pieces: list[str] = []
    codes = ""
    parts = list(_parts(template))
    if not any(field for field, _, _ in parts) or _NUMERIC.fullmatch(template or ""):
        raise Problem(UNSUPPORTED, "to_char formats only dates and times here", "use round or format for a number")
    for field, spelling, is_bare in parts:
        if not field:
            codes += spelling.replace("%", "%%")
        elif field in _CODES:
            codes += _CODES[field][is_bare]
        else:
            pieces += [f"strftime({value}, {quoted(codes)})"] * bool(codes) + [_piece(value, field, spelling, is_bare)]
            codes = ""
    pieces += [f"strftime({value}, {quoted(codes)})"] * bool(codes)
    return pieces[0] if len(pieces) == 1 else f"({' || '.join(pieces)})"


def _piece(value: str, field: str, spelling: str, is_bare: bool) -> str:
    if field in _NUMBERS:
        digits = f"CAST({_NUMBERS[field].format(value)} AS VARCHAR)"
        return digits if is_bare or len(field) == 1 else f"lpad({digits}, 2, '0')"
    if field not in _NAMES:
        raise _unsupported(spelling)
    name = f"strftime({value}, '{_NAMES[field]}')"
    name = f"upper({name})" if spelling.isupper() else f"lower({name})" if spelling.islower() else name
    return f"rpad({name}, 9, ' ')" if field in ("MONTH", "DAY") and not is_bare else name


def to_time(kind: str, sql: str, constant: str | None, template: str | None) -> str:
    """A `DATE` or `TIMESTAMPTZ` from the text that `sql` gives. A `constant` stays one, for servers to filter by."""
    codes = ""
    for field, spelling, _ in _parts(template):
        if field and field not in [*_READABLE, *_NAMES, *_OFFSETS]:
            raise _unsupported(spelling)
        code = _CODES[field][0] if field in _CODES else _NAMES.get(field, "%z")
        codes += code if field else spelling.replace("%", "%%")
    if "%Y" not in codes:
        raise Problem(UNSUPPORTED, f"the template {template!r} has no year", "add YYYY")
    if "%p" in codes:
        codes = re.sub("%.", lambda code: code[0].replace("H", "I"), codes)
    if constant is None:
        if kind == "DATE" and "%z" in codes:
            # The date is the one that is written, whatever the offset.
            if not codes.endswith("%z"):
                raise Problem(UNSUPPORTED, "to_date takes an offset only at the template's end", "use to_timestamp")
            sql, codes = rf"regexp_replace({sql}, '[-+]\d\d(:?\d\d)?$', '')", codes.removesuffix("%z")
        if "%I" in codes and "%p" not in codes:
            # Without AM or PM, 12 is midnight to PostgreSQL and noon to DuckDB.
            sql, codes = f"({sql}) || ' AM'", f"{codes} %p"
        return f"CAST(strptime({sql}, {quoted(codes)}) AS {kind})"
    try:
        moment = datetime.strptime(constant, re.sub("%.", lambda code: code[0].replace("g", "f"), codes))
    except (ValueError, re.error):
        raise Problem("22007", f"{constant!r} does not fit the template {template!r}", "make them agree") from None
    return f"({kind} '{moment.date() if kind == 'DATE' else moment.isoformat(' ')}')"


def _parts(template: str | None) -> Iterator[tuple[str, str, bool]]:
    """Each field in upper case, its spelling, and whether it has `FM`. Plain text has no field."""
    if template is None:
        raise Problem(UNSUPPORTED, "a template must be a constant", "write it in quotes, or use strftime or strptime")
    for part in _PART.finditer(template):
        yield (part[3].upper(), part[3], bool(part[2])) if part[3] else ("", part[1] or part[4] or "", False)


def _unsupported(field: str) -> Problem:
    return Problem(UNSUPPORTED, f"a template cannot have {field} here", "use strftime or strptime, or quote plain text")
