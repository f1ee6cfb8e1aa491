"""Tells whether two workers run the same pipeline file."""

import hashlib
import json

from worker.pipeline.yaml.nodes import Node
from worker.pipeline.yaml.variables import fill

DIGITS = 16
# These may differ between workers, since they change neither rows nor state.
OWN_SETTINGS = ("kafka", "oauth", "schema_registry", "serve", "export", "commit_every")


def fingerprint_of(root: Node) -> str:
    """Releases compare theirs. So it is of the file as written, and of no model or default."""
    settings = root.value if isinstance(root.value, dict) else {}
    shared = {name: node for name, node in settings.items() if name not in OWN_SETTINGS}
    text = json.dumps(shared, sort_keys=True, default=_after_variables)
    return hashlib.sha256(text.encode()).hexdigest()[:DIGITS]


def _after_variables(node: Node) -> object:
    return fill(node.value) if isinstance(node.value, str) else node.value
