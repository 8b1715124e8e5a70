"""Files as people save them give the same rollouts as clean ones."""

import bz2
import csv
import gzip
import io
import json
import lzma

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rolloutdiff.errors import DumpError
from rolloutdiff.readers import read_table
from rolloutdiff.readers.values import to_number, to_step
from tests.readers.helpers import assistant, load, noted, plain_records, user, write_jsonl, zstd

AWKWARD = 'a\u2028b\u0085c; "d", é 中\n\n\tx = 1,5'
RECORDS = [
    record | {"completion": record["completion"] + AWKWARD, "passed": n % 2 == 0, "cost": n / 4}
    for n, record in enumerate(plain_records())
]
RECORDS[4]["reward"] = None
CLEAN = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def delimited(records=RECORDS, delimiter=",", cell=lambda value: value, ending="\r\n"):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=ending)
    writer.writerows([list(records[0]), *([cell(v) for v in r.values()] for r in records)])
    return text.getvalue()


def as_parquet():
    buffer = io.BytesIO()
    pl.DataFrame(RECORDS).write_parquet(buffer)
    return buffer.getvalue()


def comma(value):
    return str(value).replace(".", ",") if isinstance(value, float) else value


FORMS = {
    "bom.jsonl": CLEAN.encode("utf-8-sig"),
    "wide.jsonl": CLEAN.encode("utf-16"),
    "unmarked.jsonl": CLEAN.encode("utf-16-be"),
    "crlf.jsonl": CLEAN.replace("\n", "\r\n").encode(),
    "blank.jsonl": ("\n" + CLEAN.replace("\n", "\n \n")).encode(),
    "nan.jsonl": CLEAN.replace("null", "NaN").encode(),
    "strings.jsonl": "\n".join(
        json.dumps({k: str(v) for k, v in r.items()}) for r in RECORDS
    ).encode(),
    "lines.json": CLEAN.encode(),
    "array.jsonl": json.dumps(RECORDS, indent=1).encode(),
    "printed.json": "\n".join(json.dumps(record, indent=2) for record in RECORDS).encode(),
    "log.txt": CLEAN.encode(),
    "comment.jsonl": ("# second try\n" + CLEAN).encode(),
    "fenced.json": f"```json\n{json.dumps(RECORDS, indent=1)}\n```".encode(),
    "mac.jsonl": CLEAN.replace("\n", "\r").encode(),
    "commas.jsonl": CLEAN.replace("\n", ",\n").encode(),
    "glued.jsonl": CLEAN.replace("\n", "", 3).encode(),
    "python.jsonl": "\n".join(map(repr, RECORDS)).encode(),
    "ruled.jsonl": CLEAN.replace("\n", "\n-----\n").encode(),
    "ruled.txt": "".join(f"=== next ===\n{json.dumps(r, indent=1)}\n" for r in RECORDS).encode(),
    "console.log": ("[INFO] loading, wait\n" * 9 + CLEAN.replace('{"s', '[INFO] {"s')).encode(),
    "log.jsonl.xz": lzma.compress(CLEAN.encode()),
    "log.jsonl.bz2": bz2.compress(CLEAN.encode()),
    "log.jsonl.gz": gzip.compress(CLEAN.encode()),
    "log.jsonl.zst": zstd(CLEAN.encode()[:99]) + zstd(CLEAN.encode()[99:]),
    "log.JSON.gz": gzip.compress(json.dumps(RECORDS).encode("utf-16")),
    "log.parquet": as_parquet(),
    "log.parquet.gz": gzip.compress(as_parquet()),
    "log.csv": delimited().encode(),
    "log.csv.zst": zstd(delimited().encode()),
    "excel.csv": ("sep=;\r\n" + delimited(delimiter=";", cell=comma)).encode("utf-8-sig"),
    "title.csv": ("My run, second try,,,,\n\n" + delimited(ending="\n,,,,,\n")).encode(),
    "log.tsv": delimited(delimiter="\t").encode("utf-16"),
    "joined.csv": (delimited(RECORDS[:6]) + delimited(RECORDS[6:])).encode(),
}


@pytest.mark.parametrize("name", FORMS)
def test_same_rollouts(tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name])
    table, info = load(tmp_path / name)
    assert (
        table.select(
            "step", "prompt", "completion", "reward", passed="meta_passed", cost="meta_cost"
        ).to_dicts()
        == RECORDS
    )
    assert table["meta_passed"].dtype == pl.Boolean
    assert (info.skipped_rows, info.skipped_files) == (0, 0)
    assert read_table(tmp_path / name).to_dicts() == RECORDS


@pytest.mark.parametrize(
    ("name", "data", "line"),
    [
        ("log.jsonl", CLEAN.encode()[:-50], 18),
        ("log.json", json.dumps(RECORDS).encode()[:-50], 18),
        ("log.csv", delimited().encode()[:-25], 53),
    ],
)
def test_a_cut_file_loses_only_its_last_row(tmp_path, name, data, line):
    (tmp_path / name).write_bytes(data)
    table, info = load(tmp_path / name)
    assert table.height == 17
    # A file of lines may be live, while an array is written at once.
    assert (info.unread_share > 0) == (name == "log.json")
    assert noted(info, f"{name} line {line}")


@pytest.mark.parametrize("compress", [gzip.compress, zstd])
def test_a_cut_compressed_file_keeps_its_first_rows(tmp_path, compress):
    data = write_jsonl(tmp_path / "x", plain_records(steps=1500)).read_bytes()
    (tmp_path / "log.jsonl.gz").write_bytes(compress(data)[:-200])
    table, info = load(tmp_path / "log.jsonl.gz")
    assert 6000 < table.height < 9000
    assert info.skipped_files == 1


def test_bad_rows_are_counted_with_their_lines(tmp_path):
    lines = CLEAN.split("\n")
    lines[:0] = [
        "not json",
        "[1, 2]",
        '{"step": 1, "prompt": "q"}',
        '{"step": "soon", "completion": "a"}',
    ]
    (tmp_path / "log.jsonl").write_text("\n".join(lines + ["?"] * 30 + ['{"completion": "a"}']))
    table, info = load(tmp_path / "log.jsonl")
    assert (table.height, info.skipped_rows) == (18, 35)
    assert [skip.row for skip in info.skips[:4]] == [1, 2, 3, 4]


def test_lone_surrogates_and_bad_bytes_are_replaced(tmp_path):
    turns = [assistant("a\ud83d"), user("\udc00b")]
    record = {"prompt": "q\ud83d", "completion": turns, "note\ud83d": "\ud83d", "task_id": "\ud83d"}
    (tmp_path / "log.jsonl").write_bytes(
        json.dumps(record).encode() + b'\n{"prompt": "q", "completion": "x\xff"}'
    )
    first, second = load(tmp_path / "log.jsonl")[0].to_dicts()
    assert (first["prompt"], second["completion"]) == ("q\ufffd", "x\ufffd")
    assert [first["completion"][p["start"] : p["end"]] for p in first["pieces"]] == [
        "a\ufffd",
        "\ufffdb",
    ]


def test_a_reward_that_is_no_number_is_missing(tmp_path):
    rewards = [1, "error", float("inf"), "", None, [0.5], True, 10**400]
    records = [{"prompt": "q", "completion": "a", "reward": reward} for reward in rewards]
    table, info = load(write_jsonl(tmp_path / "log.jsonl", records))
    assert table["reward"].to_list() == [1, None, None, None, None, 0.5, 1, None]
    assert noted(info, "In 1 row the reward is not a number")


@pytest.mark.parametrize("write", [json.dumps, repr])
def test_messages_in_a_cell(tmp_path, write):
    turns = [user("q"), assistant("it's a", tool_calls=None)]
    (tmp_path / "log.csv").write_text(delimited([{"messages": write(turns), "reward": 1}]))
    assert load(tmp_path / "log.csv")[0].select("prompt", "completion").rows() == [("q", "it's a")]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", " 2 ", "N/A"], [1, 2, None]),
        (["0,5", "1,250", "1"], [0.5, 1.25, 1.0]),
        (["1,250", "980", "12,000,000"], [1250, 980, 12_000_000]),
        (["TRUE", "no", ""], [True, False, None]),
        (["True", "0.5", "nan"], [1.0, 0.5, None]),
        (["50%", "np.float64(0.25)", "1e-3"], [0.5, 0.25, 0.001]),
        (["007", "8"], ["007", "8"]),
        (["1", "one"], ["1", "one"]),
        (["none", "none"], ["none", "none"]),
    ],
)
def test_columns_are_typed_as_a_whole(tmp_path, cells, values):
    column = read_table(write_jsonl(tmp_path / "t.jsonl", [{"x": cell} for cell in cells]))["x"]
    assert [(type(v), v) for v in column] == [(type(v), v) for v in values]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("step;score\n500;0,25\n1.000;1.200,5\n", [(500, 0.25), (1000, 1200.5)]),
        ("step;score\n500;0.25\n1000;1.200\n", [(500, 0.25), (1000, 1.2)]),
        ("step;score\n500;0,25\n1\xa0000;1\n", [(500, 0.25), (1000, 1.0)]),
        ('id, text\na, "b, c"\n', [("a", "b, c")]),
        ("id,text\na,  indented\n", [("a", "  indented")]),
    ],
)
def test_thousands_and_spaces(tmp_path, text, rows):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    assert read_table(tmp_path / "t.csv").rows() == rows


def test_a_table_in_another_encoding_is_warned_of(tmp_path):
    (tmp_path / "log.csv").write_bytes("prompt,completion\nq,café au lait\n".encode("cp1252"))
    assert noted(load(tmp_path / "log.csv")[1], "Save it as UTF-8")


def test_a_table_that_is_empty_or_missing(tmp_path):
    (tmp_path / "empty.csv").touch()
    for name, message in (("empty.csv", "has no rows"), ("gone.csv", "no file"), ("", "folder")):
        with pytest.raises(DumpError, match=message):
            read_table(tmp_path / name)


@given(st.floats(allow_nan=False, allow_infinity=False), st.integers(0, 10**12))
def test_numbers_survive_being_written_as_text(number, step):
    assert to_number(repr(number)) == to_number(repr(number).replace(".", ",")) == number
    assert to_step(f"{step:,}") == to_step(f"step_{step}") == to_step(f"{step}.0") == step


TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=20)
PAIRS = st.lists(st.tuples(TEXT, TEXT), min_size=1, max_size=5)


@given(PAIRS, st.sampled_from([",", ";", "\t", "jsonl"]), st.sampled_from(["utf-8", "utf-16"]))
def test_any_text_survives(tmp_path_factory, pairs, form, encoding):
    pairs = [*pairs, ("q", "A dump needs some text by the policy.")]
    records = [{"step": 1, "prompt": prompt, "completion": text} for prompt, text in pairs]
    if form == "jsonl":
        name, text = "log.jsonl", "\n".join(json.dumps(r, ensure_ascii=False) for r in records)
    else:
        name, text = "log.csv", delimited(records, form)
    path = tmp_path_factory.mktemp("text") / name
    path.write_bytes(text.encode(encoding))
    assert load(path)[0].select("prompt", "completion").rows() == pairs
