"""Tokens for the brokers, from the pipeline's `oauth`."""

from typing import Any

from worker import usercode
from worker.errors import ConfigError, TwostackError
from worker.kafka.client.errors import ClientErrors
from worker.kafka.client.msk import msk_tokens
from worker.kafka.client.tokens import Tokens
from worker.pipeline.model import MSK, Pipeline
from worker.pipeline.oauth import mechanism, missing_tokens


def sign_in(pipeline: Pipeline, errors: ClientErrors) -> dict[str, Any]:
    """The client settings that it takes. Gets the first token, or raises TwostackError."""
    if problem := missing_tokens(pipeline):
        raise ConfigError(f"{pipeline.name}: {problem}")
    oauth = pipeline.oauth
    if oauth is None:
        if mechanism(pipeline.kafka) == "OAUTHBEARER":
            errors.login = "Check the sasl.oauthbearer properties."
        return {}
    try:
        if oauth.provider == MSK:
            fetch = msk_tokens(oauth.region, pipeline.kafka)
            errors.login = "Check the region, and that the AWS role has kafka-cluster:Connect."
        else:
            fetch = usercode.find(oauth.provider, pipeline.folder)
            errors.login = f"Check that the brokers accept the tokens of {oauth.provider}."
        tokens = Tokens(oauth.provider, fetch, errors)
    except TwostackError as error:
        raise type(error)(f"{pipeline.name}: oauth: {error}") from None
    return {
        "security.protocol": pipeline.kafka.get("security.protocol", "SASL_SSL"),
        "sasl.mechanism": "OAUTHBEARER",
        "oauth_cb": tokens.lend,
    }
