"""`twostack get`."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from worker.base.errors import ConfigError, TwostackError

if TYPE_CHECKING:
    from worker.pipeline.model import Pipeline

_RETRY_SECONDS = 10


def get(
    pipeline: Annotated[Path, typer.Argument(metavar="PIPELINE", show_default=False)],
    keys: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="KEY...", help="As a row's record key is spelled.", show_default=False
        ),
    ] = None,
    url: Annotated[
        str, typer.Option("--url", metavar="URL", help="Any worker of the pipeline.")
    ] = "http://127.0.0.1:9464",
) -> None:
    """Ask a running pipeline for keys' values now. It needs `serve` in the file.

    It shows a table. When stdout is no terminal, it writes JSON Lines.

    \b
    Examples:
      twostack get cards.yaml c-42 c-43
      twostack get routes.yaml '["shop","/cart"]' --url http://10.0.0.7:9464
    """
    import asyncio

    import msgspec

    from worker.cli.live_table import answers_table
    from worker.pipeline.load import load_pipeline

    loaded = load_pipeline(pipeline)
    if loaded.serve is None:
        raise ConfigError(f"{pipeline} has no serve. Add serve: true, and restart its workers.")
    if loaded.key and not keys:
        raise ConfigError(f"Name at least one key, which here is a {', '.join(loaded.key)}.")
    rows = asyncio.run(_ask(loaded, keys or [""], url if "://" in url else f"http://{url}"))
    if sys.stdout.isatty():
        from rich.console import Console

        Console().print(answers_table(loaded, rows))
    else:
        sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(rows))


async def _ask(pipeline: "Pipeline", keys: list[str], url: str) -> list[dict[str, Any]]:
    import asyncio

    import aiohttp

    headers = pipeline.serve.headers if pipeline.serve else {}
    route = f"{url.rstrip('/')}/v1/pipelines/{pipeline.name}/rows"
    deadline = time.monotonic() + _RETRY_SECONDS
    try:
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=30)) as session:
            while True:
                answer = await session.post(
                    route, json={"keys": keys}, headers=headers, allow_redirects=False
                )
                body = await answer.json(content_type=None)
                if answer.status == 200:
                    return list(body["rows"])
                if answer.status != 503 or time.monotonic() > deadline:
                    kind = ConfigError if answer.status in (400, 413) else TwostackError
                    raise kind(f"{url} answered {answer.status}: {body['error']}.")
                await asyncio.sleep(0.5)
    except (aiohttp.ClientError, TimeoutError) as error:
        reason = getattr(error, "strerror", None) or type(error).__name__
        raise TwostackError(
            f"Can't reach {url} ({reason}). Name a running worker with --url."
        ) from None
    except (ValueError, LookupError, TypeError):
        raise TwostackError(f"{url} does not answer as a worker does. Check --url.") from None
