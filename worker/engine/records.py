"""A record that did not come from a broker."""


class PlainRecord:
    __slots__ = ("_key", "_offset", "_timestamp", "_value")

    def __init__(
        self,
        value: bytes | None,
        key: bytes | None = None,
        timestamp: int | None = None,
        offset: int = 0,
    ) -> None:
        self._value, self._key, self._timestamp, self._offset = value, key, timestamp, offset

    def key(self) -> bytes | None:
        return self._key

    def value(self) -> bytes | None:
        return self._value

    def offset(self) -> int:
        return self._offset

    def timestamp(self) -> tuple[int, int]:
        return (0, -1) if self._timestamp is None else (1, self._timestamp)
