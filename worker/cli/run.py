"""`twostack run`."""

import faulthandler
import logging
import socket
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from worker.base.errors import ConfigError, DiskError, TwostackError
from worker.base.privacy import hide_values
from worker.base.signals import stop_on_signals
from worker.cli.options import MaxMemoryOption, StateDirOption, processes_option


def run(
    pipelines: Annotated[list[Path], typer.Argument(metavar="PIPELINE...", show_default=False)],
    listen: Annotated[
        str,
        typer.Option(
            metavar="HOST:PORT", help="Where to serve metrics, health checks and queries."
        ),
    ] = "127.0.0.1:9464",
    max_memory: MaxMemoryOption = None,
    state_dir: StateDirOption = None,
    advertise: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            envvar="TWOSTACK_ADVERTISE",
            help="With serve, where the other workers reach this one.  [default: as --listen, or "
            "for 0.0.0.0 the address that the broker sees]",
        ),
    ] = None,
    processes: Annotated[
        int,
        processes_option("Run this many workers, which share the address and --max-memory."),
    ] = 1,
    log_values: Annotated[
        bool,
        typer.Option(
            "--log-values",
            help="Show records' values and keys in the log.",
        ),
    ] = False,
) -> None:
    """Run pipelines on Kafka until SIGTERM or SIGINT. To scale out, start more workers.

    \b
    Examples:
      twostack run pages.yaml
      twostack run pages.yaml cards.yaml --listen 0.0.0.0:9464 --max-memory 2G
      twostack run pages.yaml --processes 4
    """
    stop = stop_on_signals()
    faulthandler.enable(2)  # or a crash in a C library would leave nothing on stderr

    from worker.base.build import COMPILED, release
    from worker.cli.processes import run_processes
    from worker.engine.garbage import tune_gc
    from worker.kafka.admin.group_members import for_process
    from worker.kafka.client.choice import transport
    from worker.kafka.client.properties import check_property
    from worker.kafka.run.answering import Desk
    from worker.kafka.run.supervisor import run_pipelines
    from worker.memory.limit import Memory, limit_of
    from worker.memory.state_file import StateFile, check_folder
    from worker.monitoring.metrics import Metrics
    from worker.pipeline.load import load_pipelines
    from worker.serving.addresses import advertised, is_loopback, parse_address
    from worker.serving.server import announce, listen_on, serve_on
    from worker.serving.siblings import Siblings

    limit = limit_of(max_memory)
    loaded = load_pipelines(pipelines, check_property)
    host, _ = parse_address(listen, "--listen")
    given = parse_address(advertise, "--advertise") if advertise else None
    for each in loaded:
        if each.serve and not each.serve.token and not is_loopback(host):
            raise ConfigError(
                f"{each.name}: serve: true would let anyone who reaches {listen} read every key."
                ' Write serve: {token: "${QUERY_TOKEN}"}, or listen on 127.0.0.1.'
            )
    check_folder(state_dir)
    log = logging.getLogger("twostack")
    log.info("twostack %s, with the %s", release(), transport().description)
    if not COMPILED:
        log.warning(
            "running interpreted, which is several times slower. "
            "Install a C compiler, then install twostack again."
        )
    tune_gc()
    hide_values(not log_values)

    def work(siblings: Siblings | None = None, *private: socket.socket) -> None:
        metrics = Metrics()
        desks: dict[str, Desk | None] = {each.name: None for each in loaded if each.serve}
        own = [for_process(each, siblings.number) for each in loaded] if siblings else loaded
        path = siblings.path if siblings else ""
        file = StateFile(state_dir)
        try:
            file.open()
            memory = Memory(limit // processes, file=file)
        except DiskError as error:
            log.warning("%s Until then, the worker stops if its state outgrows memory.", error)
            memory = Memory(limit // processes)
        try:
            with closing(file), serve_on([listener, *private], metrics, desks, siblings):
                run_pipelines(own, metrics, stop, memory, desks, address + path)
        except TwostackError:
            raise
        except Exception:
            log.exception("stopped by an unforeseen error")
            raise SystemExit(TwostackError.exit_status) from None

    with listen_on(listen) as listener:
        port = announce(listener, listen)
        address = advertised(*given or (host, port))
        if processes == 1:
            work()
        else:
            run_processes(processes, stop, work)
    log.info("stopped")
