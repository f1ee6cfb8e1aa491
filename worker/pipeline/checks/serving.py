"""The `serve` key. No message shows its value, which may be the token."""

from worker.base.hints import aliases
from worker.pipeline.checks.kinds import JsonSchema, Scalar, Setting, SettingGroup
from worker.pipeline.checks.scalars import BOOLEAN
from worker.pipeline.model import Serve
from worker.pipeline.yaml.nodes import Location, Node, Problems


def _token(text: str) -> str:
    token = text.strip()  # a secret's file often ends in a line break
    if not (token and token.isascii() and token.isprintable()):
        raise ValueError("must be printable ASCII, and not empty, since it goes in a header.")
    return token


def _switch(text: str) -> bool:
    try:
        return bool(BOOLEAN.parse(text))
    except ValueError:
        raise ValueError(f"takes true, false, or {SERVE.example}.") from None


SERVE = SettingGroup(
    '{token: "${QUERY_TOKEN}"}',
    {
        "token": Setting(
            Scalar("text", _token), "What a request must send as its bearer token.", required=True
        )
    },
    aliases(token="secret password key auth bearer"),
)
_SWITCH = Scalar("true, false or a mapping", _switch, {"type": "boolean"})


class ServeKind:
    label = _SWITCH.label

    def read(self, node: Node, at: Location, problems: Problems) -> Serve | None:
        if isinstance(node.value, dict):
            return Serve((SERVE.read(node, at, problems) or {}).get("token"))
        return Serve() if _SWITCH.read(node, at, problems) else None

    def json_schema(self) -> JsonSchema:
        return {"anyOf": [_SWITCH.json_schema(), SERVE.json_schema()]}
