"""`run --processes`: several workers that act as one command."""

import json
import os
import re
import signal
from collections import Counter
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.history.jobs import CARDS
from tests.serving.asking import SERVE, request
from tests.serving.test_workers import DAY, await_counts
from tests.support.waiting import wait_until
from worker.kafka.admin.group_members import Member, for_process, with_other_files
from worker.kafka.client.clients import Clients
from worker.pipeline.load import parse_pipeline

TWO = ["--processes", "2"]


def pids_of(command):
    return [int(command.wait_for_log(rf"process {n} has the pid (\d+)")[1]) for n in (1, 2)]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def test_processes_share_the_work_an_address_and_a_limit_and_stop_together(deploy):
    job = deploy(partitions=6, serve=SERVE, kafka={"group.instance.id": "a"}, **DAY)
    command = job.start(options=[*TWO, "--max-memory", "2G", "--log-format", "json"])
    job.change(kafka={"group.instance.id": "b"})
    other = job.start()

    def is_spread():
        owned = command.samples("twostack_assigned_partitions")
        return [each.value for each in owned] == [2, 2] and command.ready() and other.ready()

    command.wait_for(is_spread, "each process has its partitions")
    job.send(300)
    for worker in (command, other) * 4:  # whichever process takes the connection
        await_counts(job, worker, Counter())
    job.catch_up()
    job.wait_for(
        lambda: sum(each.metric("twostack_records_total") for each in (command, other)) == 300,
        "every record is counted once",
    )
    families = text_string_to_metric_families(command.get("/metrics")[1])
    series = [(x.name, *sorted(x.labels.items())) for each in families for x in each.samples]
    assert len(series) == len(set(series))
    assert [each.value for each in command.samples("twostack_ready")] == [1]
    assert [each.value for each in command.samples("twostack_memory_limit_bytes")] == [2**30] * 2
    assert command.get("/healthz") == (200, "ok\n")
    for number in (1, 2) * 4:
        path = f"/{number}/v1/pipelines/{job.name}/owned"
        assert request(command, "POST", path, '{"keys": []}', headers={})[0] == 401

    pids = pids_of(command)
    for pid in (*pids, command.process.pid):  # as Ctrl-C does
        os.kill(pid, signal.SIGINT)
    assert command.exit_status() == 0, command.log()
    assert not any(map(is_running, pids))
    entries = [json.loads(line) for line in command.log().splitlines()]
    assert {each.get("process") for each in entries if "pipeline" in each} == {1, 2}


def test_no_process_outlives_another_or_the_command(deploy):
    job = deploy()
    ends = {"a process": 137, "the command": -9, "SIGTERM": 0}
    for end, command in {end: job.start(options=TWO) for end in ends}.items():
        pids = pids_of(command)
        assert command.get("/healthz")[0] == 200
        target = pids[1] if end == "a process" else command.process.pid
        os.kill(target, signal.SIGTERM if end == "SIGTERM" else signal.SIGKILL)
        assert command.exit_status() == ends[end], command.log()
        wait_until(lambda pids=pids: not any(map(is_running, pids)), "the processes to end")
        assert ("Process 2 was ended by signal 9" in command.log()) == (end == "a process")


def test_no_static_member_of_the_command_s_last_run_keeps_a_process_with_a_new_file_waiting():
    kafka = {"bootstrap.servers": "127.0.0.1:1", "group.instance.id": "pod-1"}
    pipeline = parse_pipeline(CARDS | {"kafka": kafka})
    own = [Clients(for_process(pipeline, number)) for number in (1, 2, 3)]
    old_file = f"twostack~{'0' * len(pipeline.fingerprint)}"
    members = [
        Member("id", "host", frozenset(), client_id=old_file, instance_id=each)
        for each in (*(each.instance_id for each in own), "pod-2.process-2")
    ]
    assert len({each.instance_id for each in own}) == 3
    for clients in own:
        assert with_other_files(members, clients) == members[-1:]


def test_a_failure_is_the_command_s_and_is_told_once(deploy):
    job = deploy(kafka={"bootstrap.servers": None})
    command = job.start(options=TWO)
    assert command.exit_status() == 2
    assert len(re.findall(r"Process \d: .*bootstrap.servers is missing", command.log())) == 1
