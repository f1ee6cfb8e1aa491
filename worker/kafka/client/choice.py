"""Chooses between the native client, with its batch reader, and the portable one."""

import os
from functools import cache

from confluent_kafka import libversion

from worker.base.build import COMPILED
from worker.kafka.client.portable import PortableReader, PortableWriter
from worker.kafka.client.transport import Transport


@cache
def transport() -> Transport:
    library = f"librdkafka {libversion()[0]}"
    if os.environ.get("TWOSTACK_NATIVE") == "0":
        reason = "TWOSTACK_NATIVE is 0"
    elif not COMPILED:
        reason = "the native one needs a compiled build"
    else:
        try:
            from worker.kafka.client.batched.reader import BatchReader
            from worker.kafka.client.native.writer import NativeWriter
        except (OSError, AttributeError) as error:  # from ctypes: no library, or no such function
            reason = f"its C API is out of reach: {error}"
        else:
            return Transport(f"native Kafka client on {library}", BatchReader, NativeWriter)
    description = f"portable Kafka client on {library} ({reason})"
    return Transport(description, PortableReader, PortableWriter)
