import json

from rolloutdiff import readers
from rolloutdiff.config import ReadOptions


def test_an_edit_of_the_same_length_is_seen_however_deep_in_a_file(tmp_path):
    path = tmp_path / "rollouts.jsonl"
    line = json.dumps({"prompt": "Hi", "completion": "a" * 100_000}).encode() + b"\n"
    path.write_bytes(line * 1700)
    before = [part.key for part in readers.discover(str(path), ReadOptions()).parts]
    with path.open("r+b") as file:
        file.seek(1400 * len(line) + 50_000)
        file.write(b"b")
    after = [part.key for part in readers.discover(str(path), ReadOptions()).parts]
    path.unlink()
    changed = [place for place, key in enumerate(before) if key != after[place]]
    assert len(changed) == 2  # the edited part, and the last, which may be half written
