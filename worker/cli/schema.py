"""`twostack schema`."""

import json


def schema() -> None:
    """Print the pipeline file's JSON Schema, for an editor's completion and checks.

    \b
    Examples:
      twostack schema > pipeline.schema.json
    """
    from worker.pipeline.checks.schema import json_schema

    print(json.dumps(json_schema(), indent=2))
