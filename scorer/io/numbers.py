"""Charted numbers as text. A result beyond an assay's range, such as `<0.2`, is just beyond its bound."""

import math
import re

from scorer.io.options import Mark
from windows.intake import BOUND, DECIMAL, beyond

_IN_CELL = {
    mark: re.compile(
        rf"{BOUND}?\s*([-+−]?)([0-9]*|[1-9][0-9]{{0,2}}(?:[{group}'’\s][0-9]{{3}})+)"
        rf"(?:[{decimal}]([0-9]*))?([eE][-+]?[0-9]+)?"
    )
    for mark, decimal, group in (("point", ".", ","), ("comma", ",", "."))
}
_IN_MESSAGE = re.compile(rf"(?:{BOUND}|=)?\s*({DECIMAL})")
_DECIMAL_COMMA = re.compile(r"[<>=\s-]*(?:[0-9]+,(?:[0-9]{1,2}|[0-9]{4,})|0,[0-9]+)")  # 1,200 could be either
_IN_COMMENT = re.compile(rf"\s*(?:{BOUND}|LESS THAN|GREATER THAN)\s*([0-9]*\.?[0-9]+)(?!,?[0-9])", re.I)


def cell_number(text: str, mark: Mark) -> float:
    """The number in a table's cell, or NaN. Its digits may be grouped.

    >>> cell_number("1.200,5", "comma")
    1200.5
    """
    match = _IN_CELL[mark].fullmatch(text)
    if not match or not (match[2] or match[3]):
        return math.nan
    sign, whole, fraction, exponent = match.groups("")
    digits = f"{sign.replace('−', '-')}{re.sub('[^0-9]', '', whole)}.{fraction}{exponent}"
    return beyond(text, float(digits))


def message_number(text: str) -> float:
    """The number in an HL7 or FHIR field, or NaN. A comma is read only where it cannot group digits."""
    if "," in text and _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(",", ".")
    match = _IN_MESSAGE.fullmatch(text)
    return beyond(text, float(match[1])) if match else math.nan


def leading_bound(text: str) -> float:
    """The bound that starts a lab's comment, such as `LESS THAN 5. Verified.`, or NaN."""
    match = _IN_COMMENT.match(text)
    signed = text.upper().replace("LESS THAN", "<").replace("GREATER THAN", ">")
    return beyond(signed, float(match[1])) if match else math.nan
