"""The `oauth` key, and how it must agree with `kafka`. No message shows a mistaken value."""

import re
from collections.abc import Mapping
from pathlib import Path

from worker.base import usercode
from worker.base.errors import ConfigError
from worker.base.hints import aliases, nearest
from worker.pipeline.checks.clients import OFF, ON
from worker.pipeline.checks.kinds import JsonSchema, Scalar, Setting, SettingGroup
from worker.pipeline.model import MSK, OAuth, Pipeline
from worker.pipeline.yaml.nodes import Location, Node, Problems

AWS_REGION = r"[a-z]{2,4}(?:-[a-z]+)+-[0-9]+"

_MECHANISM = ("sasl.mechanism", "sasl.mechanisms")
_METHOD = "sasl.oauthbearer.method"
_UNSECURE = "enable.sasl.oauthbearer.unsecure.jwt"
_SASL_PROTOCOLS = ("sasl_ssl", "sasl_plaintext")
_MSK_SYNONYMS = aliases(**{MSK: "aws msk iam aws-iam aws-msk msk-iam"})


def _provider(text: str) -> str:
    if text in ("", MSK) or re.fullmatch(usercode.REFERENCE, text):
        return text
    if nearest(text, [MSK], _MSK_SYNONYMS):
        raise ValueError(f'unknown provider. Did you mean "{MSK}"?')
    raise ValueError(
        f"takes {MSK}, or module:function for a function in module.py beside this file."
    )


def _region(text: str) -> str:
    if text and not re.fullmatch(AWS_REGION, text):
        raise ValueError("is not an AWS region. Write one such as eu-west-1.")
    return text


_PROVIDER = Scalar(
    f"{MSK} or module:function",
    _provider,
    {"anyOf": [{"enum": [MSK, ""]}, {"type": "string", "pattern": "^[^:]+:[^:]+$"}]},
)
OAUTH = SettingGroup(
    f"{{provider: {MSK}, region: eu-west-1}}",
    {
        "provider": Setting(_PROVIDER, "Where tokens come from.", required=True),
        "region": Setting(
            Scalar("an AWS region", _region),
            f"For `{MSK}`. Without it, the brokers' names or AWS's settings give it.",
        ),
    },
    aliases(provider="type function callback", region="aws_region"),
)


class OAuthKind:
    """A provider alone, or the whole section. An empty one is none, for ${NAME:-}."""

    label = f"{MSK}, module:function or a mapping"

    def read(self, node: Node, at: Location, problems: Problems) -> OAuth | None:
        if isinstance(node.value, dict):
            values = OAUTH.read(node, at, problems) or {}
        else:
            values = {"provider": _PROVIDER.read(node, at, problems)}
        provider, region = values["provider"], values.get("region")
        if provider and region and provider != MSK:
            problems.add((*at, "region"), f"is only for {MSK}. Remove it.")
        return OAuth(provider, region or None) if provider else None

    def json_schema(self) -> JsonSchema:
        return {"anyOf": [_PROVIDER.json_schema(), OAUTH.json_schema()]}


def check_oauth(
    oauth: OAuth, kafka: Mapping[str, str], folder: Path | None, problems: Problems
) -> None:
    for name, value in kafka.items():
        if reason := _contradiction(name, value):
            problems.add(("kafka", name), f"{reason} Remove this or oauth.")
    if oauth.provider != MSK:
        try:
            if not callable(usercode.find(oauth.provider, folder)):
                problems.add(("oauth",), f"{oauth.provider} is not a function.")
        except ConfigError as error:
            problems.add(("oauth",), str(error))


def _contradiction(name: str, value: str) -> str | None:
    if name in _MECHANISM and value != "OAUTHBEARER":
        return "oauth signs in with OAUTHBEARER."
    if name == "security.protocol" and value.lower() not in _SASL_PROTOCOLS:
        return "oauth needs SASL_SSL, which is its default, or SASL_PLAINTEXT."
    if name in ("sasl.username", "sasl.password"):
        return "oauth signs in with a token, so this would not be used."
    if "sasl.oauthbearer." in name and value.lower() not in (*OFF, "default"):
        return "this is for librdkafka's own tokens, which oauth replaces."
    return None


def mechanism(kafka: Mapping[str, str]) -> str | None:
    """The SASL mechanism that these properties put to use."""
    if kafka.get("security.protocol", "").lower() not in _SASL_PROTOCOLS:
        return None
    return next((kafka[name] for name in _MECHANISM if name in kafka), None)


def missing_tokens(pipeline: Pipeline) -> str | None:
    """What to write, if the file asks for tokens and nothing supplies them."""
    kafka = pipeline.kafka
    if mechanism(kafka) == "AWS_MSK_IAM":
        return f"sasl.mechanism AWS_MSK_IAM is Java's. Remove it, and write oauth: {MSK}."
    supplied = (
        pipeline.oauth
        or kafka.get(_METHOD, "").lower() == "oidc"
        or kafka.get(_UNSECURE, "").lower() in ON
        or "plugin.library.paths" in kafka
    )
    if mechanism(kafka) == "OAUTHBEARER" and not supplied:
        return (
            f"sasl.mechanism is OAUTHBEARER, but nothing supplies tokens. Write oauth: {MSK} or "
            f"oauth: module:function at the top level, or {_METHOD}: oidc under kafka."
        )
    return None
