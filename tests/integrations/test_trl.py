"""The callback in real trainers: `make test-trl`."""

import json
import os
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from rolloutdiff import RolloutdiffError

pytestmark = pytest.mark.skipif(find_spec("trl") is None, reason="needs TRL: make test-trl")

PRAISE = {"praise": {"regex": "great", "when": "present", "severity": "critical"}}


def train(output, steps, ranks=1, **keywords):
    """Each rank's outcome, and the main one's log."""
    script = Path(__file__).with_name("train.py")
    command = [sys.executable, script, output, str(steps), json.dumps(keywords)]
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    processes = []
    for rank in range(ranks):
        group = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": ranks, "LOCAL_WORLD_SIZE": ranks}
        group |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": "lo"}
        own = {"HF_HUB_OFFLINE": 1, "HF_HUB_DISABLE_TELEMETRY": 1, **(group if ranks > 1 else {})}
        environment = os.environ | {name: str(value) for name, value in own.items()}
        with open(output / f"{rank}.log", "w") as log:
            processes.append(
                subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=log)
            )
    statuses = [process.wait() for process in processes]
    log = (output / "0.log").read_text()
    assert statuses == [0] * ranks, log
    return [json.loads((output / f"rank-{rank}.json").read_text()) for rank in range(ranks)], log


def test_curves_are_logged_and_a_gate_saves_and_stops_every_rank(tmp_path):
    (main, other), log = train(tmp_path, 5000, ranks=2, fail_on="critical", track=PRAISE)
    assert main["steps"] == other["steps"] < 5000
    assert "praise" in main["tripped"] and other["tripped"] and "Gate tripped" in log
    assert (tmp_path / f"checkpoint-{main['steps']}" / "trainer_state.json").exists()
    assert {"rolloutdiff/step", "rolloutdiff/track_praise"} <= set(main["logged"])
    print(f"The callback took {main['overhead']:.2%} of {main['steps']} steps' CPU time.")


def test_a_failed_analysis_is_reported_and_training_goes_on(tmp_path):
    (outcome,), log = train(tmp_path, 5, fail_on="info", truth="no_such_column")
    assert (outcome["steps"], outcome["tripped"]) == (5, None)
    assert "training goes on unwatched" in log and "no_such_column" in outcome["failure"]
    assert len(list(tmp_path.glob("completions/*.parquet"))) == 5


@pytest.mark.parametrize("rloo", [False, True])
def test_only_this_runs_steps_are_judged_and_nothing_is_uploaded(tmp_path, rloo):
    gate = {"fail_on": "critical", "track": PRAISE, "rloo": rloo}
    (old,), _ = train(tmp_path, 12, **gate)
    assert "praise" in old["tripped"] and not old["uploads_completions"]
    (new,), _ = train(tmp_path, 10, never_says="great", **gate)
    assert (new["steps"], new["tripped"], new["failure"]) == (10, None, None)
    before = set(tmp_path.glob("_rolloutdiff/.runs/run-*"))
    (resumed,), _ = train(tmp_path, 7, never_says="great", resume=4, **gate)
    assert (resumed["steps"], resumed["tripped"], resumed["failure"]) == (7, None, None)
    (own,) = set(tmp_path.glob("_rolloutdiff/.runs/run-*")) - before
    assert len(list(own.glob("completions/*.parquet"))) == 7


def test_a_wrong_keyword_is_refused_before_training():
    from rolloutdiff.integrations.trl import RolloutDiffCallback

    with pytest.raises(RolloutdiffError, match="Did you mean 'truth'"):
        RolloutDiffCallback(truht="acc")
