"""Users' own signatures, installed as a package would install them."""

import re
import sys
from pathlib import Path

import pytest

from rolloutdiff.config import Config
from rolloutdiff.errors import UsageError
from rolloutdiff.signatures import run_signatures
from rolloutdiff.signatures.catalogue import explain
from tests.signatures.helpers import long, ramp

MANUAL = Path(__file__).parents[2] / "docs" / "contributing.md"
METRICS = long({"grader/timeouts": ramp(0.01, 0.4, over=1), "kl": ramp(0.02, 3)})


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(source):
        (tmp_path / "my_checks.py").write_text(source)
        info = tmp_path / "my_checks-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Name: my-checks\nVersion: 1.0\n")
        entry = "[rolloutdiff.signatures]\nGRADER_TIMEOUTS = my_checks:GRADER_TIMEOUTS\n"
        (info / "entry_points.txt").write_text(entry)
        monkeypatch.syspath_prepend(tmp_path)

    yield install
    sys.modules.pop("my_checks", None)


def test_the_manuals_example(install):
    [example] = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    install(example)
    findings = {f.signature_id: f for f in run_signatures(None, METRICS, Config()).findings}
    assert findings["GRADER_TIMEOUTS"].first_step == 60
    assert explain("grader_timeouts")[0].settings[0].default == 0.1

    lenient = Config(signatures={"GRADER_TIMEOUTS": {"share": 0.9}})
    assert "GRADER_TIMEOUTS" in run_signatures(None, METRICS, lenient).passed
    assert run_signatures(None, None, Config()).skipped[-1].signature_id == "GRADER_TIMEOUTS"
    with pytest.raises(UsageError, match="Did you mean 'share'"):
        run_signatures(None, METRICS, Config(signatures={"GRADER_TIMEOUTS": {"shares": 1}}))


def plugin(body, signature_id="GRADER_TIMEOUTS"):
    return (
        "from rolloutdiff.signatures import *\n"
        f"GRADER_TIMEOUTS = Signature(id={signature_id!r}, title='t', check=lambda i, s: {body})"
    )


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import nothing_of_the_kind", "ModuleNotFoundError"),
        ("raise SystemExit(1)", "SystemExit"),
        ("GRADER_TIMEOUTS = 3", "is not a rolloutdiff.signatures.Signature"),
        (plugin("None", "KL_BLOWUP"), "KL_BLOWUP is taken"),
        (plugin("1 / 0"), "ZeroDivisionError"),
        (plugin("'bad'"), "AttributeError"),
        (plugin("Hit('fatal', 'text')"), "fatal"),
        (plugin("Hit('info', 'text', evidence={'rows': [1]})"), "evidence"),
        (plugin("Hit('info', 'text', confidence=float('nan'))"), "confidence"),
    ],
)
def test_a_broken_plugin_is_skipped_and_the_rest_still_run(install, source, cause):
    install(source)
    diagnosis = run_signatures(None, METRICS, Config())
    assert [finding.signature_id for finding in diagnosis.findings] == ["KL_BLOWUP"]
    assert diagnosis.skipped[-1].signature_id == "GRADER_TIMEOUTS"
    assert cause in diagnosis.skipped[-1].needs
