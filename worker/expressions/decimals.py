"""`decimal(text, scale)`. Kafka Connect writes a decimal as base64, as plain text or as a number.

Some texts, such as "1500", are both a plain number and base64. Only the other values of their
column can tell which is meant.
"""

from base64 import b64decode
from typing import Any

from worker.base.values import Unusable, as_number, scaled_number, shown
from worker.expressions.operands import Operand
from worker.expressions.scope import Scope

BASE64 = "base64"


class DecimalColumn:
    """One call in a pipeline, and the spellings that it has been given so far."""

    def __init__(self, operand: Operand, only_base64: bool) -> None:
        self._operand, self._only_base64 = operand, only_base64
        self._has_base64 = self._has_plain = False
        self._has_guessed_plain = False

    def __call__(self, scope: Scope, value: Any, scale: Any) -> Any:
        try:
            if type(value) is not str:  # as Connect writes with decimal.format=NUMERIC
                return as_number(value)
            if not value or scale is None:
                return None
            return self._from_text(scope, value, scale)
        except Unusable as problem:
            scope.note_unusable(self._operand, problem)
            return None

    def _from_text(self, scope: Scope, text: str, scale: float) -> Any:
        unscaled = _bytes_in(text)
        if unscaled is None and self._only_base64:
            raise Unusable(f"{shown(text)} is not base64")
        if unscaled is None:
            number = as_number(text)
            if number is not None and not self._has_plain:
                self._has_plain = True
                self._warn_if_mixed(scope)
            return number
        if not self._only_base64 and self._is_plain(scope, text):
            return as_number(text)
        if scale % 1 != 0 or (number := scaled_number(unscaled, int(scale))) is None:
            raise Unusable(f"{shown(text)} is no decimal with the scale {shown(scale)}")
        return number

    def _is_plain(self, scope: Scope, text: str) -> bool:
        """Of a text that is valid base64."""
        if not _may_be_plain(text):
            if not self._has_base64:
                self._has_base64 = True
                self._warn_if_mixed(scope)
            return False
        if not self._has_base64:
            self._has_guessed_plain = True
            return True
        if self._has_plain:
            raise Unusable(f"{shown(text)} may be a plain number or base64, as others are both")
        self._warn(scope, "is base64, so a value that may also be a plain number is read as base64")
        return False

    def _warn_if_mixed(self, scope: Scope) -> None:
        if self._has_base64 and self._has_plain:
            self._warn(scope, "holds both base64 and plain numbers")
        elif self._has_base64 and self._has_guessed_plain:
            self._warn(scope, "holds base64, but an earlier value was read as a plain number")

    def _warn(self, scope: Scope, finding: str) -> None:
        text = self._operand.text
        fix = f'To say which is meant, write decimal({text}, SCALE, "{BASE64}") or number({text}).'
        scope.note_doubt(self._operand, f"{text} {finding}. {fix}", finding)


def _bytes_in(text: str) -> bytes | None:
    try:
        return None if len(text) % 4 else b64decode(text, validate=True) or None
    except ValueError:
        return None


def _may_be_plain(text: str) -> bool:
    if text[0] not in "0123456789+Iin":  # of Infinity and null; this spares most base64 the parse
        return False
    try:
        as_number(text)
    except Unusable:
        return False
    return True
