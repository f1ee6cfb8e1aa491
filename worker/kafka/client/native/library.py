"""The librdkafka that confluent-kafka has loaded, and the calls that are not made for each record.

Importing this raises OSError or AttributeError where that library can't be reached.
"""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from types import SimpleNamespace
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicPartition, cimpl

from worker.kafka.client.native import loops

REASON_BYTES = 512


class _Listed(ctypes.Structure):
    _fields_ = (
        ("topic", c_char_p),
        ("partition", c_int32),
        ("offset", c_int64),
        ("metadata", c_char_p),
        ("metadata_size", c_size_t),
        ("opaque", c_void_p),
        ("error", c_int),
        ("private", c_void_p),
    )


class _PartitionList(ctypes.Structure):
    _fields_ = (("count", c_int), ("room", c_int), ("items", POINTER(_Listed)))


_AT = c_void_p  # any of librdkafka's own objects
# The result, and then the arguments.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "conf_new": (_AT,),
    "conf_destroy": (None, _AT),
    "conf_set": (c_int, _AT, c_char_p, c_char_p, c_char_p, c_size_t),
    "conf_set_error_cb": (None, _AT, _AT),
    "conf_set_log_cb": (None, _AT, _AT),
    "conf_set_throttle_cb": (None, _AT, _AT),
    "conf_set_dr_msg_cb": (None, _AT, _AT),
    "conf_set_oauthbearer_token_refresh_cb": (None, _AT, _AT),
    "conf_enable_sasl_queue": (None, _AT, c_int),
    "new": (_AT, c_int, _AT, c_char_p, c_size_t),
    "destroy": (None, _AT),
    "name": (c_char_p, _AT),
    "set_log_queue": (c_int, _AT, _AT),
    "sasl_background_callbacks_enable": (_AT, _AT),
    "oauthbearer_set_token": (
        *(c_int, _AT, c_char_p, c_int64, c_char_p),
        *(_AT, c_size_t, c_char_p, c_size_t),
    ),
    "oauthbearer_set_token_failure": (c_int, _AT, c_char_p),
    "error_code": (c_int, _AT),
    "error_string": (c_char_p, _AT),
    "error_is_fatal": (c_int, _AT),
    "error_is_retriable": (c_int, _AT),
    "error_txn_requires_abort": (c_int, _AT),
    "error_destroy": (None, _AT),
    "topic_partition_list_new": (POINTER(_PartitionList), c_int),
    "topic_partition_list_add": (POINTER(_Listed), _AT, c_char_p, c_int32),
    "topic_partition_list_destroy": (None, _AT),
    "topic_partition_set_leader_epoch": (None, _AT, c_int32),
    "topic_new": (_AT, _AT, c_char_p, _AT),
    "topic_destroy": (None, _AT),
    "poll": (c_int, _AT, c_int),
    "purge": (c_int, _AT, c_int),
    "outq_len": (c_int, _AT),
    "init_transactions": (_AT, _AT, c_int),
    "begin_transaction": (_AT, _AT),
    "send_offsets_to_transaction": (_AT, _AT, _AT, _AT, c_int),
    "commit_transaction": (_AT, _AT, c_int),
    "abort_transaction": (_AT, _AT, c_int),
    "consumer_group_metadata_read": (_AT, _AT, c_char_p, c_size_t),
    "consumer_group_metadata_destroy": (None, _AT),
}


def _load() -> SimpleNamespace:
    """A symbol is looked up in the module's own dependencies too."""
    library, functions = ctypes.CDLL(cimpl.__file__), {}
    for name, (result, *arguments) in _SIGNATURES.items():
        function = functions[name] = getattr(library, f"rd_kafka_{name}")
        function.restype, function.argtypes = result, arguments
    loops.bind(lambda name: ctypes.cast(getattr(library, f"rd_kafka_{name}"), _AT).value or 0)
    return SimpleNamespace(**functions)


rd = _load()


def text_of(data: bytes | None) -> str:
    return (data or b"").decode(errors="replace")


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def take_error(error: int) -> KafkaError:
    """Frees librdkafka's error object."""
    try:
        return KafkaError(
            rd.error_code(error),
            text_of(rd.error_string(error)),
            fatal=bool(rd.error_is_fatal(error)),
            retriable=bool(rd.error_is_retriable(error)),
            txn_requires_abort=bool(rd.error_txn_requires_abort(error)),
        )
    finally:
        rd.error_destroy(error)


def raise_any(error: int | None) -> None:
    if error:
        raise KafkaException(take_error(error))


def raise_code(code: int) -> None:
    if code:
        raise KafkaException(KafkaError(code))


@contextmanager
def partition_list(partitions: Sequence[TopicPartition]) -> Iterator[Any]:
    made = rd.topic_partition_list_new(len(partitions))
    notes = [None if each.metadata is None else each.metadata.encode() for each in partitions]
    try:
        for each, note in zip(partitions, notes, strict=True):
            item = rd.topic_partition_list_add(made, each.topic.encode(), each.partition)
            item[0].offset = each.offset
            if each.leader_epoch is not None:
                rd.topic_partition_set_leader_epoch(item, each.leader_epoch)
            if note is not None:
                # With its closing NUL, as confluent-kafka writes it and needs it to read it.
                item[0].metadata, item[0].metadata_size = note, len(note) + 1
        yield made
    finally:
        for index in range(made[0].count):
            made[0].items[index].metadata = None  # or librdkafka would free Python's bytes
        rd.topic_partition_list_destroy(made)
