"""MessagePack, extended to integers of any size and, on request, to tuples and sets."""

from typing import Any

from msgspec import msgpack

_BIG_INTEGER = 1
_CODES: dict[type, int] = {tuple: 2, set: 3, frozenset: 4}
_ITEMS = 5
_CONTAINERS = {code: kind for kind, code in _CODES.items()} | {_ITEMS: dict}
_SCALARS = (type(None), bool, float, str, bytes)


def _extension(code: int, data: memoryview) -> Any:
    if code == _BIG_INTEGER:
        return int.from_bytes(data, signed=True)
    return _CONTAINERS[code](unpack(data))


_encode = msgpack.Encoder().encode
unpack = msgpack.Decoder(ext_hook=_extension).decode


def pack(data: Any) -> bytes:
    """Tuples come back as lists."""
    try:
        return _encode(data)
    except OverflowError:
        return _encode(_extended(data, exact=False))


def pack_exactly(data: Any) -> bytes:
    """Raises TypeError for whatever would not come back as the type that it was."""
    return _encode(_extended(data, exact=True))


def _extended(data: Any, exact: bool) -> Any:
    kind = type(data)
    if kind is int:
        if -(2**63) <= data < 2**64:
            return data
        return msgpack.Ext(_BIG_INTEGER, data.to_bytes(data.bit_length() // 8 + 1, signed=True))
    if kind is dict:
        # An extension can't be hashed, so a dict with such keys is stored as its items.
        items = [[_extended(key, exact), _extended(value, exact)] for key, value in data.items()]
        if any(type(key) is msgpack.Ext for key, _ in items):
            return msgpack.Ext(_ITEMS, _encode(items))
        return dict(items)
    if kind is list or kind in _CODES:
        members = [_extended(member, exact) for member in data]
        return msgpack.Ext(_CODES[kind], _encode(members)) if exact and kind in _CODES else members
    if exact and kind not in _SCALARS:
        raise TypeError(f"MessagePack can't store a {kind.__name__}; add encode and decode methods")
    return data
