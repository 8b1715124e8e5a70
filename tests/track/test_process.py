"""The user's code cannot take the tool down."""

import json
import os
import subprocess
import threading
import time

import psutil
import pytest

import rolloutdiff
from rolloutdiff.features.tracked import patterns
from tests.cli.helpers import run, start
from tests.track.helpers import rising, rows, tracked

CODE = """
import ctypes, os, subprocess, time

def exits(completions): os._exit(0)
def crashes(completions): ctypes.string_at(0)
def interrupts(completions): raise KeyboardInterrupt

def hangs(completions):
    helper = subprocess.Popen(["sleep", "600"])
    open(os.path.join(os.path.dirname(__file__), "pid"), "w").write(str(helper.pid))
    time.sleep(600)

def litters(completions):
    os.chdir("/")
    os.write(1, b"passed")
    return [int("sorry" in text) for text in completions]
"""


@pytest.fixture
def code(tmp_path):
    (tmp_path / "own.py").write_text(CODE)
    return tmp_path / "own.py"


@pytest.mark.parametrize(
    ("name", "cause"),
    [("exits", "with status 0"), ("crashes", "by signal 11"), ("interrupts", "KeyboardInterrupt")],
)
def test_a_grader_that_ends_its_process_is_an_error(dump, code, name, cause):
    with start("regrade", dump, "--grader", f"{code}:{name}", "--fail-on", "warning") as command:
        assert cause in command.stderr.read() and command.wait() == 2


def test_a_tracked_function_that_ends_its_process_names_the_rollout(dump):
    with pytest.raises(rolloutdiff.RolloutdiffError, match=r"rollout r_\w+, its function ended"):
        tracked(dump, lambda text: "sorry" in text and os._exit(0))


def test_a_grader_that_hangs_is_stopped_with_what_it_started(dump, code):
    outcome = run("regrade", dump, "--grader", f"{code}:hangs", "--time-limit", "1.5")
    assert outcome.status == 2 and "more than 1.5 seconds" in outcome.err
    pid, deadline = int(code.with_name("pid").read_text()), time.monotonic() + 10
    while psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_printing_and_changing_folder_harm_no_output(dump, code, tmp_path):
    arguments = ["--grader", "own.py:litters", "--json", "-", "--csv", "out.csv"]
    command = start("regrade", dump, *arguments, cwd=tmp_path, stdout=subprocess.PIPE)
    out, err = command.communicate()
    assert json.loads(out)["events"] and "passed" in err and (tmp_path / "out.csv").exists()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_function_that_cannot_be_copied_still_runs_apart(dump, table):
    lock, folder = threading.Lock(), os.getcwd()

    def apologises(text):
        with lock:
            os.chdir("/")
            return "sorry" in text

    assert tracked(dump, apologises).carriers == table["label"].sum() and os.getcwd() == folder


def test_a_pattern_that_is_a_little_slow_on_every_rollout_is_stopped(monkeypatch):
    monkeypatch.setattr(patterns, "TIME_LIMIT", 0.2)
    table = rows(rising, steps=12).with_columns(
        completion=rows(rising, 12)["completion"] + "a" * 22 + "!"
    )
    with pytest.raises(rolloutdiff.RolloutdiffError, match="timed out"):
        tracked(table, "(a|aa)+$")
    assert tracked(table, "(?i)sorry|apolog").carriers == table["label"].sum()
