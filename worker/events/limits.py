"""The limits that every input format keeps."""

from worker.base.errors import Rejected

MAX_RECORD_BYTES = 16 * 2**20
MAX_DEPTH = 128


def too_long() -> Rejected:
    return Rejected("too_large", f"the record is longer than {MAX_RECORD_BYTES >> 20} MiB")


def too_deep() -> Rejected:
    return Rejected("too_large", f"the record is nested more than {MAX_DEPTH} levels deep")
