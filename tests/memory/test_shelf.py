"""The shelf against a dict, and its file among other people's."""

import os
import random
import resource
import shutil
import stat
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.forks import ROOT
from tests.support.seeds import seeds
from worker.base.errors import ConfigError, DiskError
from worker.memory.state_file import StateFile, check_folder
from worker.state.shelf import Shelf

MIB = 1 << 20


@pytest.fixture
def shelf(tmp_path):
    with closing(StateFile(tmp_path / "state")) as file:
        yield Shelf(file)


def fill(shelf, count=40):
    records = [bytes([number]) * 100_000 for number in range(count)]
    return {shelf.put(record): record for record in records}


def own_file(shelf):
    (path,) = shelf.file.folder.glob("*/*")
    return path


@pytest.mark.parametrize("seed", seeds(4))
def test_it_gives_back_what_it_was_given_in_a_file_of_bounded_size(shelf, seed):
    rng, held, largest = random.Random(seed), {}, 0
    for step in range(3000):
        size = rng.choice((0, 1, 50, 9000, 9000, 60_000, 262_135, 262_136, 700_000 * (step < 300)))
        data = rng.randbytes(min(size, 64)).ljust(size, b"%d" % (step % 10))
        address = shelf.put(data)
        assert address not in (0, *held)
        held[address] = data
        if len(held) > 100:
            address = rng.choice(list(held))
            assert shelf.get(address) == held.pop(address)
            shelf.drop(address)
        if step % 20 == 0:
            held = {shelf.tidied(address): data for address, data in held.items()}
            shelf.sweep()
        largest = max(largest, sum(map(len, held.values())))
        assert shelf.file.size < 4 * largest + 8 * MIB
    assert all(shelf.get(address) == data for address, data in held.items())
    shelf.abandoned.append(list(held))
    shelf.sweep()
    assert own_file(shelf).stat().st_size == shelf.file.size == 0


def test_a_few_old_records_do_not_keep_the_file_growing(shelf):
    old = []
    for _ in range(50):
        first, *others = fill(shelf, 10)
        for address in others:
            shelf.drop(address)
        old = [shelf.tidied(address) for address in (*old, first)]
    assert shelf.file.size < 25 * MIB
    assert {shelf.get(address) for address in old} == {bytes(100_000)}


def test_deleting_the_folder_takes_nothing_away(shelf):
    held = fill(shelf)
    shutil.rmtree(shelf.file.folder)
    held |= fill(shelf)
    assert all(shelf.get(address) == data for address, data in held.items())


@pytest.mark.parametrize("damage", ["cut", "flip", "stale"])
def test_a_changed_file_is_an_error_and_never_other_bytes(shelf, damage):
    held = fill(shelf)
    before = own_file(shelf).read_bytes()
    shelf.abandoned.append(list(held))
    shelf.sweep()
    assert fill(shelf) == held  # the same records at the same addresses
    now = own_file(shelf).read_bytes()
    changed = {"cut": now[:5000], "flip": now[:5000] + b"x" + now[5001:], "stale": before}
    own_file(shelf).write_bytes(changed[damage])
    with pytest.raises(DiskError, match=r"changed or damaged\. It is only a cache"):
        shelf.get(next(iter(held)))


def test_a_full_disk_loses_nothing_that_was_put(shelf):
    held, limits = fill(shelf), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (shelf.file.size + 100_000, limits[1]))
    try:
        with pytest.raises(DiskError, match=r"Can't keep state in .*state: File too large"):
            fill(shelf)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    held |= fill(shelf)
    assert all(shelf.get(address) == data for address, data in held.items())


def test_the_file_is_private_and_goes_with_its_folder(shelf):
    fill(shelf)
    paths = own_file(shelf), *own_file(shelf).parents[:2]
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o600, 0o700, 0o700]
    shelf.file.close()
    assert list(shelf.file.folder.iterdir()) == []


def test_only_a_dead_workers_file_is_cleared_away(tmp_path):
    folder, elsewhere = tmp_path / "state", tmp_path / "elsewhere"
    die = (
        "import os, pathlib, sys; from worker.memory.state_file import StateFile;"
        "file = StateFile(pathlib.Path(sys.argv[1])); file.open(); os._exit(0)"
    )
    with closing(StateFile(folder)) as living:
        living.open()
        for path in ("notes/keys", "twostack-state-mine/notes", "keys", "../elsewhere/keys"):
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_text("mine")
        os.symlink(elsewhere, folder / "twostack-state-link")
        before = set(tmp_path.rglob("*"))
        subprocess.run([sys.executable, "-c", die, folder], check=True, cwd=ROOT)
        assert len(set(tmp_path.rglob("*")) - before) == 2
        check_folder(folder)
        assert set(tmp_path.rglob("*")) == before


def test_a_folder_that_cannot_be_made_is_refused_at_once(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ConfigError, match=r"file/state: Not a directory. Name another --state-dir"):
        check_folder(tmp_path / "file" / "state")
