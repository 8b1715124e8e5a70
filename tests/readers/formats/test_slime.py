import enum
import os
import pickle
import zipfile
from collections import OrderedDict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rolloutdiff.errors import DumpError
from rolloutdiff.readers.containers.pickles import read_pickle
from rolloutdiff.readers.limits import UnreadableError
from tests.readers.helpers import group_sizes, load, user


def save(path, content):
    """The layout of `torch.save`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{path.stem}/data.pkl", pickle.dumps(content, protocol=2))
    return path


def sample(index, **more):
    return {
        "group_index": index // 2,
        "index": index,
        "prompt": [user("same")],
        "response": f"answer {index}",
        "tokens": list(range(70_000, 72_500)),
        "reward": 1.0,
        "status": "completed",
        **more,
    }


def test_steps_groups_and_rewards(tmp_path):
    samples = [sample(0, reward=np.float32(0.5)), sample(1, reward=None, status="truncated")]
    samples += [sample(2, reward={"score": 2, "acc": True}), sample(3, metadata={"x": np.ones(3)})]
    for step in (0, 1):
        save(tmp_path / f"rollout_data/{step}.pt", {"rollout_id": step, "samples": samples})
    save(tmp_path / "rollout_data/eval_1.pt", {"rollout_id": 1, "samples": [sample(9)]})
    table, info = load(tmp_path)
    assert (info.format, table["step"].to_list()) == ("slime", [0] * 4 + [1] * 4)
    assert table["reward"].to_list() == [0.5, None, 2, 1] * 2
    assert table["truncated"].to_list() == [False, True, False, False] * 2
    assert group_sizes(table) == [2] * 4


def test_pieces_of_a_split_rollout_are_joined(tmp_path):
    samples = [sample(n, group_index=0, rollout_id=link) for n, link in enumerate([5, 5, 6])]
    table, _ = load(save(tmp_path / "3.pt", {"rollout_id": 3, "samples": samples}))
    assert table["completion"].to_list() == ["answer 0\n\nanswer 1", "answer 2"]


def test_nothing_in_the_file_runs(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    content = {"rollout_id": 0, "samples": [sample(0, metadata={"x": MakesAFolder()})]}
    assert load(save(tmp_path / "0.pt", content))[0].height == 1
    assert not (tmp_path / "made").exists()


def test_other_tensors_are_no_dump(tmp_path):
    with pytest.raises(DumpError, match="not slime's rollout data"):
        load(save(tmp_path / "weights.pt", {"layer": [1.0]}))


class Status(enum.Enum):
    TRUNCATED = "truncated"


@pytest.mark.parametrize("protocol", [2, 5])
def test_simple_objects_give_their_data(protocol):
    value = [OrderedDict(a=np.int64(-3), b=np.bool_(True)), Status.TRUNCATED, (1, 2)]
    assert read_pickle(pickle.dumps(value, protocol)) == [{"a": -3, "b": True}, "truncated", [1, 2]]


def test_values_that_hold_or_multiply_themselves_are_refused():
    loop, doubling = [], ["x"]
    loop.append(loop)
    for _ in range(60):
        doubling = [doubling, doubling]
    for value, reason in ((loop, "nested deeper"), (doubling, "repeats its own parts")):
        with pytest.raises(UnreadableError, match=reason):
            read_pickle(pickle.dumps(value, 2))


DATA = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**70), 2**70)
    | st.floats(allow_nan=False)
    | st.text(),
    lambda inner: (
        st.lists(inner, max_size=5) | st.dictionaries(st.text(max_size=4), inner, max_size=5)
    ),
    max_leaves=15,
)


@given(DATA, st.sampled_from([1, 2, 3, 4, 5]))
def test_plain_data_reads_as_pickle_reads_it(value, protocol):
    assert read_pickle(pickle.dumps(value, protocol)) == value


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
def test_damaged_pickles_give_data_or_a_refusal():
    whole = pickle.dumps([sample(0, tokens=[1], reward=np.float32(1)), OrderedDict(a=(1,))], 2)
    random = np.random.default_rng(0)
    refused = 0
    for _ in range(1500):
        damaged = bytearray(whole)
        for position in random.integers(0, len(whole), 2):
            damaged[position] = random.integers(256)
        try:
            read_pickle(bytes(damaged))
        except UnreadableError:
            refused += 1
    assert 0 < refused < 1500
