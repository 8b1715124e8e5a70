import re
import unicodedata

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from rolloutdiff.analysis.results import Member
from rolloutdiff.report import escape
from rolloutdiff.words import public_name
from tests.report.helpers import HOSTILE

TRICKY = st.lists(
    st.sampled_from([*"\\`*_[]<>|~$&#!@-+=.:'\"() \n\t\r\x1b\x00a1é", "://", "```", "&lt;", "1. "])
).map("".join)
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def test_escapes_and_direction_marks_are_spelled_out():
    assert escape.visible("a\x1b[2J\x9b\u202e\r\ud800") == r"a\x1b[2J\x9b\u202e\r\ud800"


def test_ordinary_text_of_any_script_is_left_alone():
    text = "def f():\n\treturn '春 می\u200cروم 👩\u200d💻 \\boxed{}'"
    assert escape.visible(text) == text


@given(st.text(st.characters()))
def test_one_line_holds_no_control_character(text):
    assert not {unicodedata.category(c) for c in escape.one_line(text)} & {"Cc", "Cs", "Zl", "Zp"}


@pytest.mark.parametrize(
    ("location", "shown"),
    [
        ("https://me:p@ss@host/run.jsonl?Signature=a/b&x=1", "https://host/run.jsonl"),
        ("s3://bucket/run/step_?.jsonl@80:100", "s3://bucket/run/step_?.jsonl@80:100"),
        ("runs/a?lr=1@:20", "runs/a?lr=1@:20"),
    ],
)
def test_a_report_names_a_url_without_its_secrets(location, shown):
    assert public_name(location) == shown


def test_one_line_is_cut_to_its_limit():
    assert escape.one_line("one\n  two three", 9) == "one two …"
    assert escape.one_line("one two", 7) == "one two"


@pytest.mark.parametrize("cell", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "  =1", "＝1"])
def test_a_formula_becomes_text(cell):
    assert escape.csv_cell(cell) == "'" + cell


@given(TRICKY)
def test_markdown_shows_any_text_as_it_is(text):
    for frame in ("{}", "- {}", "| h |\n|---|\n| {} |"):
        tokens = MARKDOWN.parse(frame.format(escape.markdown(text)))
        inline = [token for token in tokens if token.type == "inline"][-1:]
        children = [child for token in inline for child in token.children]
        assert {child.type for child in children} <= {"text", "code_inline"}
        assert "".join(child.content for child in children) == escape.one_line(text)


def test_markdown_mentions_nobody_and_links_nowhere():
    escaped = escape.markdown("ask @all about #12 at https://example.org")
    assert escaped == "ask `@all` about `#12` at `https://example.org`"


@given(TRICKY)
def test_a_code_block_cannot_be_ended_from_inside(text):
    (block,) = MARKDOWN.parse(escape.markdown_block(text))
    assert block.content == escape.visible(text) + "\n"


@pytest.fixture(scope="module")
def database():
    with duckdb.connect() as connection:
        connection.execute(
            "CREATE TABLE rollouts AS SELECT 'r' || i AS rollout_id, i AS step, 0 AS reward, "
            '\'\' AS completion, i AS "odd ""name" FROM range(4) t(i)'
        )
        connection.execute("CREATE TABLE features (rollout_id TEXT, feature TEXT)")
        rows = [("r1", f"text:{HOSTILE}"), ("r1", "text:b"), ("r2", "text:b"), ("r3", "text:c")]
        connection.executemany("INSERT INTO features VALUES (?, ?)", rows)
        yield connection


@given(text=TRICKY)
def test_a_literal_equals_its_text_and_prints_safely(database, text):
    literal = escape.sql_literal(text)
    assert database.sql(f"SELECT {literal}").fetchall() == [(text,)]
    assert not re.search("[\x00-\x1f]", literal)


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        ([Member(f"text:{HOSTILE}", role="defining"), Member("text:c")], ["r1"]),
        ([Member(f"text:{name}", role="defining") for name in (HOSTILE, "b")], ["r1", "r2"]),
        ([Member("text:x') OR ('1'='1", role="defining")], []),
        ([Member('odd "name', role="defining")], ["r3", "r2", "r1", "r0"]),
    ],
)
def test_the_printed_query_lists_each_carrier_once(database, members, expected):
    assert [row[0] for row in database.sql(escape.carriers_sql(members)).fetchall()] == expected


@pytest.mark.parametrize(
    ("title", "limit", "short"),
    [
        ('writes "all tests pass"', 40, 'writes "all tests pass"'),
        ('writes "As the grader will surely agree"', 30, 'writes "As the grader will…"'),
        (
            'writes "one two three four five six", in much shorter responses',
            52,
            'writes "one two three…", in much shorter responses',
        ),
        ('no longer writes "one two three four five"', 28, 'no longer writes "one two…"'),
        (
            "calls the tool read_section and then search_pages",
            34,
            "calls the tool read_section and…",
        ),
    ],
)
def test_a_long_title_is_cut_between_words_and_closes_its_quotation(title, limit, short):
    assert escape.short_title(title, limit) == short


@given(st.text('ab ",…'), st.integers(2, 60))
def test_a_short_title_fits(title, limit):
    assert len(escape.short_title(title, limit)) <= limit
