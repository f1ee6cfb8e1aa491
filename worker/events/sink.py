"""Chooses the encoding of a pipeline's rows."""

from collections.abc import Callable

from worker.events.registry.client import need
from worker.pipeline.model import Pipeline


def row_encoder(pipeline: Pipeline) -> Callable[[bytes], bytes] | None:
    """Maps a JSON row to the sink's format; None if that is JSON.

    Registers the rows' schema, and raises Unavailable while Schema Registry is down.
    """
    if pipeline.sink.format == "json":
        return None
    need("fastavro", "AVRO")
    from worker.events.avro.rows import make_encoder

    return make_encoder(pipeline)
