"""After any accident, the next ingest gives the right result and redoes only what is missing."""

import errno
import json
import os
import shutil
import signal
import time
from functools import partial
from itertools import count
from pathlib import Path

import polars as pl
import psutil
import pytest

from rolloutdiff import store
from rolloutdiff.config import Execution
from rolloutdiff.errors import DumpError, StoreError
from rolloutdiff.store import folder as folders
from rolloutdiff.store import inventory, pool, shards, workers
from rolloutdiff.store.folder import Folder, open_folder
from tests.store import tasks
from tests.store.helpers import content, files_of, ingest, save_scan, start_script, write_dump

pytestmark = pytest.mark.usefixtures("small_packs")


class Killed(BaseException):
    pass


def test_a_crash_inside_any_write_loses_nothing(tmp_path, monkeypatch, work, expected):
    """The store has steps 1 and 2, and is being given 3 to 6."""
    dump = write_dump(tmp_path / "dump", [1, 2])
    old = ingest(dump, tmp_path / "old").content_hash
    write_dump(dump, range(3, 7))
    put = Folder._put
    for fatal in count():
        place = shutil.copytree(tmp_path / "old", tmp_path / f"store-{fatal}")
        written = []

        def dying_put(folder, name, data, written=written, fatal=fatal):
            if len(written) == fatal:
                Path(folder.path(name)).with_name(f".{'0' * 32}.partial").write_bytes(data[:9])
                raise Killed
            put(folder, name, data)
            written.append(name)

        with monkeypatch.context() as patch:
            patch.setattr(Folder, "_put", dying_put)
            try:
                ingest(dump, place)
                break
            except Killed:
                work()
        assert ingest(place).content_hash in (old, expected["hash"])
        assert content(ingest(dump, place)) == expected
        receipts = [name for name in written if name.startswith("work/") and name.endswith(".json")]
        featurized = sum("-done" in name for name in receipts)
        files, rollouts = work()
        assert (len(files), rollouts) == (
            4 - 2 * (len(receipts) - featurized),
            64 - 32 * featurized,
        )
        assert "manifest.json" in written or not list(place.rglob("*.partial"))
    assert fatal > 12


STALLS_AFTER_ONE_SHARD = """
    def progress(done, total):
        if done > total / 4:
            print("stalled", flush=True)
            time.sleep(60)
    try:
        store.ingest(sys.argv[1], execution=Execution(sys.argv[2], workers=2), progress=progress)
    except KeyboardInterrupt:
        sys.exit(130)
"""


@pytest.mark.parametrize(("blow", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_kill_and_ctrl_c_end_the_workers_too(dump, tmp_path, work, expected, blow, status):
    body = "    signal.signal(signal.SIGINT, signal.default_int_handler)" + STALLS_AFTER_ONE_SHARD
    with start_script(tmp_path, body, dump, tmp_path / "store", process_group=0) as process:
        assert process.stdout.readline() == "stalled\n"
        children = psutil.Process(process.pid).children()
        os.killpg(process.pid, blow)
        assert process.communicate(timeout=30) == ("", "")  # workers share this standard error
    assert (process.returncode, len(children)) == (status, 2)
    assert content(ingest(dump, tmp_path / "store")) == expected
    files, rollouts = work()
    assert files == []
    assert rollouts < 96


def test_a_busy_worker_dies_with_its_parent(tmp_path):
    body = f"""
        sys.path.insert(0, {str(Path(__file__).parents[2])!r})
        from tests.store import tasks
        list(pool.ProcessPool(2).map(tasks.announce_and_stall, [1, 2]))
    """
    with start_script(tmp_path, body) as process:
        assert process.stderr.readline() == "busy\n"
        process.kill()
        assert set(process.communicate(timeout=30)[1].split()) <= {"busy"}


def test_a_worker_killed_in_mid_run_is_replaced(dump, tmp_path, monkeypatch, work, expected):
    monkeypatch.setattr(workers, "POOL_THRESHOLD", 0)
    monkeypatch.setattr(
        shards, "featurize_shard", partial(tasks.featurize_or_die, tmp_path / "died")
    )
    assert content(ingest(dump, workers=2)) == expected
    assert (tmp_path / "died").exists()
    assert work() == ([], 0)  # none of it was done in this process


def test_workers_have_one_thread_and_their_errors_keep_their_kind(monkeypatch):
    monkeypatch.setattr(workers, "POOL_THRESHOLD", 0)
    with workers.Workers(Execution(workers=2)) as two:
        assert list(two.map(tasks.polars_threads, [1, 2], [1, 1])) == [1, 1]
        with pytest.raises(DumpError, match=r"^wrong"):
            list(two.map(tasks.refuse, ["wrong", "wrong"], [1, 1]))


def test_a_task_that_always_kills_its_worker_is_reported(monkeypatch):
    monkeypatch.setattr(workers, "POOL_THRESHOLD", 0)
    monkeypatch.setattr(pool, "_WORKER_PROGRAM", "import os; os.kill(os.getpid(), 9)")
    with (
        workers.Workers(Execution(workers=2)) as two,
        pytest.raises(StoreError, match=r"died 3 times on 7\.jsonl.*fewer --workers"),
    ):
        list(two.map(len, ["7.jsonl"] * 2, [1, 1]))


def test_two_unguarded_scripts_share_one_store(dump, tmp_path, expected):
    body = """
        import polars as pl
        pl.DataFrame({"a": range(10**5)}).group_by("a").len()  # a fork would now deadlock
        print("ready", flush=True)
        calls = []
        execution = Execution(sys.argv[2], workers=2)
        opened = store.ingest(sys.argv[1], execution=execution, progress=lambda *_: calls.append(1))
        print(opened.content_hash, bool(calls), len(opened.load(min_groups=2).index.names))
    """
    folder = open_folder(str(tmp_path / "store"))
    folder.touch("rolloutdiff.store")
    with folder.locked("rolloutdiff.store"):
        first = start_script(tmp_path, body, dump, folder.location)
        assert first.stdout.readline() == "ready\n"
        second = start_script(tmp_path, body, dump, folder.location)
        for process in (first, second):
            assert process.stderr.readline().startswith("Waiting for another process")
    lines = sorted(process.communicate()[0].splitlines()[-1] for process in (first, second))
    names = len(expected["features"])
    assert lines == [f"{expected['hash']} {worked} {names}" for worked in (False, True)]
    assert content(ingest(folder.location)) == expected


def test_an_open_store_survives_an_update_and_is_swept_after(dump, tmp_path, expected):
    place = tmp_path / "store"
    old = ingest(dump, place)
    ingest(write_dump(dump, seed=1), place)
    assert content(old) == expected
    del old
    ingest(write_dump(dump, [7]), place)
    assert pl.read_parquet(place / "text/*.parquet").height == 112


def test_without_locks_files_are_swept_only_when_old(dump, tmp_path, monkeypatch, expected):
    monkeypatch.setattr("rolloutdiff.store.folder._lock", lambda *_, **__: None)
    place = tmp_path / "store"
    old = ingest(dump, place)
    for seed in (1, 2):
        ingest(write_dump(dump, [1], seed), place)
    assert content(old) == expected
    later = time.time() + inventory.GRACE_SECONDS + 60
    monkeypatch.setattr(inventory.time, "time", lambda: later)
    ingest(write_dump(dump, [7]), place)
    assert pl.read_parquet(place / "text/*.parquet").height == 112


def test_a_full_disk(dump, tmp_path, monkeypatch, work, expected, reference, caplog):
    three_packs, one_shard = 9, len(reference.manifest.shards[0].files)
    replace_file, room = folders.replace_file, [three_packs + one_shard]

    def pieces(data):
        yield data[:5]
        raise OSError(errno.ENOSPC, "No space left on device")

    def filling(path, data, mode):
        room[0] -= 1
        replace_file(path, pieces(data) if room[0] < 0 else data, mode)

    monkeypatch.setattr(folders, "replace_file", filling)
    with pytest.raises(StoreError, match=r"No space left on device. Free some space"):
        ingest(dump, tmp_path / "store")
    assert not list(tmp_path.rglob("*.partial"))
    room[0] = 100
    work()
    opened = ingest(dump, tmp_path / "store")
    assert work() == ([], 64)
    tables = [pl.DataFrame({"a": [1]})] * 3
    save_scan(opened, {}, *tables, b"older")
    room[0] = 0
    assert content(opened) == expected
    save_scan(opened, {}, *tables, b"newer")
    assert "This scan is not kept" in caplog.text
    assert opened.last_scan() is None


def flip(path):
    """One wrong byte, with the size and the time as they were."""
    status, data = path.stat(), bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0xFF
    path.write_bytes(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def cut(path):
    path.write_bytes(path.read_bytes()[:20])


@pytest.mark.parametrize(
    ("pattern", "damage", "files", "rollouts"),
    [
        ("text/*", flip, 2, 0),
        ("text/*", Path.unlink, 2, 0),
        ("features/*", flip, 0, 32),
        ("features/*", cut, 0, 32),
        ("measures/*", Path.unlink, 0, 32),
        ("index/*", flip, 0, 0),
        ("manifest.json", cut, 0, 0),
        ("manifest.json", flip, 0, 0),
        ("rollouts.parquet", cut, 0, 0),
        ("cache/verified.json", flip, 0, 0),
    ],
)
def test_a_damaged_file_alone_is_redone(
    dump, tmp_path, work, expected, pattern, damage, files, rollouts
):
    place = tmp_path / "store"
    ingest(dump, place).load()  # which adds the fits to the store
    whole = files_of(place)
    damage(min(place.glob(pattern)))
    work()
    assert content(ingest(dump, place)) == expected
    read, featurized = work()
    assert (len(read), featurized) == (files, rollouts)
    assert files_of(place) | {inventory.VERIFIED: b""} == whole | {inventory.VERIFIED: b""}


@pytest.mark.parametrize("pattern", ["work/*-0.parquet", "work/" + "?" * 16 + ".json"])
def test_damaged_working_files_are_redone_when_needed(tmp_path, expected, pattern):
    dump = write_dump(tmp_path / "dump", range(1, 5))
    ingest(dump, tmp_path / "store")
    cut(min((tmp_path / "store").glob(pattern)))
    assert content(ingest(write_dump(dump, [5, 6]), tmp_path / "store")) == expected


def test_damage_that_leaves_no_trace_in_the_listing(dump, tmp_path, monkeypatch, expected):
    monkeypatch.setattr(inventory.Inventory, "_mark", lambda _, file: str(file.crc32))
    place = tmp_path / "store"
    ingest(dump, place)
    flip(min(place.glob("features/*")))
    with pytest.raises(StoreError, match=r"is damaged .* Run the command again"):
        ingest(dump, place).load()
    assert content(ingest(dump, place)) == expected


def test_without_the_dump_features_are_redone_and_lost_text_is_named(dump, tmp_path, expected):
    place = tmp_path / "store"
    ingest(dump, place)
    flip(min(place.glob("features/*")))
    assert content(ingest(place)) == expected
    flip(min(place.glob("text/*")))
    with pytest.raises(StoreError, match=r"text/\w+\.parquet is damaged.*ingest DUMP --store"):
        ingest(place)


def test_a_newer_format_is_refused_by_name_and_left_alone(dump, tmp_path):
    place = tmp_path / "store"
    ingest(dump, place)
    (place / "manifest.json").write_text(json.dumps({"format_version": 3, "shards": "new"}))
    before = files_of(place)
    assert store.is_store(str(place))
    for arguments in [(dump, place), (place,)]:
        with pytest.raises(StoreError, match=r"format version 3.*version 2. Upgrade rolloutdiff"):
            ingest(*arguments)
    assert files_of(place) == before
