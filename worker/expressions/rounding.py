"""Rounding by a number's decimal digits, and not by its last bit.

1.1 * 100 is 110.00000000000001, and the float nearest to 2.675 lies just below it. So a float is
first taken to 15 significant digits, as in a spreadsheet. That can matter only if it is that close
to a point where the result changes.
"""

import math
from decimal import ROUND_HALF_EVEN, Context, Decimal

_WHOLE_PART_FITS = 1e15  # from here on, 15 digits would cut into it
_CLOSE = 1e-14  # of a number: twice as far as the 15 digits can move it
_MOST_PLACES = 400
_EXACT_POWERS = 22  # of ten, as floats
# Its own, since a program that imports the worker may have changed the thread's.
_CONTEXT = Context(prec=2 * _MOST_PLACES, rounding=ROUND_HALF_EVEN)


def floor(number: float) -> int:
    return math.floor(_settled(number))


def ceil(number: float) -> int:
    return math.ceil(_settled(number))


def nearest(number: float, places: float | None = None) -> float | None:
    if places is None:
        return round(_settled(number))
    # Python computes 10 ** -places.
    if type(places) is not int or abs(places) > _MOST_PLACES:
        return None
    if type(number) is int or not abs(number) < _WHOLE_PART_FITS:
        return round(number, places)
    if abs(places) <= _EXACT_POWERS:
        scaled = abs(number) * 10.0**places
        if abs(scaled % 1 - 0.5) > scaled * _CLOSE:
            return round(number, places)
    return float(_CONTEXT.quantize(Decimal(f"{number:.15g}"), _CONTEXT.scaleb(1, -places)))


def _settled(number: float) -> float:
    """The float for its 15 digits, where that may be a whole number or a half."""
    if type(number) is int or not abs(number) < _WHOLE_PART_FITS:
        return number
    is_close = abs(math.remainder(number, 0.5)) <= abs(number) * _CLOSE
    return float(f"{number:.15g}") if is_close and number % 1 else number
