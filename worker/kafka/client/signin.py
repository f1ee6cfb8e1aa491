"""Where tokens for the brokers come from: the pipeline's `oauth` function, or Amazon MSK."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from worker.base import usercode
from worker.base.errors import ConfigError, TwostackError
from worker.kafka.client.errors import ClientErrors
from worker.kafka.client.tokens import Tokens
from worker.pipeline.checks.oauth import AWS_REGION, mechanism, missing_tokens
from worker.pipeline.model import MSK, Pipeline

_REGION_IN_NAME = re.compile(rf"\.kafka(?:-serverless)?\.({AWS_REGION})\.")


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


def msk_tokens(region: str | None, kafka: Mapping[str, str]) -> Callable[[], tuple[str, float]]:
    """For MSK's IAM access control, signed with the usual AWS credentials."""
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider  # type: ignore[import-untyped]
    except ImportError:
        raise ConfigError(
            f"{MSK} needs a package that is not installed. Install twostack-worker[msk]."
        ) from None
    region = region or _find_region(kafka)
    # A role's session is otherwise named after the time, and a connection can't change its user.
    os.environ.setdefault("AWS_ROLE_SESSION_NAME", "twostack")

    def fetch() -> tuple[str, float]:
        try:
            token, expiry_ms = MSKAuthTokenProvider.generate_auth_token(region)
        except AttributeError as error:
            if error.name != "access_key":  # which the signer reads from None, if it found none
                raise
            raise TwostackError(
                "found no AWS credentials. Give the worker a role, or set AWS_PROFILE, or "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            ) from None
        return token, expiry_ms / 1000

    return fetch


def _find_region(kafka: Mapping[str, str]) -> str:
    """The brokers' names come first: the worker may run in another region than they do."""
    from botocore.exceptions import BotoCoreError  # type: ignore[import-untyped]
    from botocore.session import Session  # type: ignore[import-untyped]

    servers = kafka.get("bootstrap.servers") or kafka.get("metadata.broker.list", "")
    if named := _REGION_IN_NAME.search(servers.lower()):
        return named[1]
    fix = f"Write oauth: {{provider: {MSK}, region: REGION}}, or set AWS_REGION."
    try:
        # Unlike AWS's other libraries, botocore reads only AWS_DEFAULT_REGION and the profile.
        region = os.environ.get("AWS_REGION") or Session().get_config_variable("region")
    except BotoCoreError as error:
        raise ConfigError(f"can't read AWS's settings: {error}. {fix}") from None
    if not region:
        raise ConfigError(f"neither the brokers' names nor AWS's settings give a region. {fix}")
    return str(region)
