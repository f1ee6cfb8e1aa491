"""Chooses the decoder for a pipeline's source."""

from collections.abc import Sequence

from worker.events.decoder import Decoder
from worker.events.framed.decoder import FramedDecoder
from worker.events.json.decoder import JsonDecoder
from worker.events.text import TextDecoder
from worker.pipeline.model import Pipeline

__all__ = ["Decoder", "make_decoder"]


def make_decoder(pipeline: Pipeline, fields: Sequence[str]) -> Decoder:
    """A decoder that reads `fields`, which are dotted paths, from each record."""
    if pipeline.source.format == "text":
        return TextDecoder(len(fields))
    if pipeline.source.format == "json" and not pipeline.schema_registry:
        return JsonDecoder(fields)
    return FramedDecoder(pipeline, fields)
