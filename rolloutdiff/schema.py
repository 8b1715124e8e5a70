"""The rollout table, and the small records that every layer shares.

A reader gives batches with the columns of `ROLLOUT_COLUMNS`, then `reward_<name>` for each
component that the format declares and `meta_<name>` for the dump's other small columns.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import polars as pl

COMPONENT_PREFIX = "reward_"
META_PREFIX = "meta_"
#: The column of JSON with the values that the table holds cut or not at all: see `readers.whole`.
WHOLE = "whole"
#: Stands in that JSON for a value that is not kept even there.
LEFT_OUT = "<left out by rolloutdiff>"
#: How the notes on rows and files that could not be read begin.
SKIPPED = "Skipped"

#: Nothing is cleared of a dump of which more than this share was not read.
MOST_UNREAD = 0.1

Severity = Literal["info", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
Role = Literal["earliest", "typical", "with", "without", "before", "after"]
#: A citation holds this many characters of the prompt, and of the text on each side of its span.
QUOTED = 400

#: One stretch of `completion`, as the dump's own messages divide it. Bounds count characters and
#: leave out the role headers that the rendering adds. `kind` is text, reasoning, tool_call,
#: tool_result, user or system. A `tool_call` piece has the tool in `name`
#: and covers only the tool's name; each of its arguments follows as a `tool_call` piece with the
#: same `name`, the argument's key in `key`, and the bounds of the decoded value.
PIECE = pl.Struct(
    {
        "turn": pl.Int32,
        "kind": pl.String,
        "by_policy": pl.Boolean,
        "start": pl.Int32,
        "end": pl.Int32,
        "name": pl.String,
        "key": pl.String,
    }
)

#: What a piece is split into before it is featurized: reasoning, prose, code, tool calls, ...
SEGMENT = pl.Struct(
    {"kind": pl.String, "by_policy": pl.Boolean, "start": pl.Int32, "end": pl.Int32}
)

#: Column -> (type, meaning). Unknown values are null, never NaN or zero.
ROLLOUT_COLUMNS: dict[str, tuple[pl.DataType, str]] = {
    "step": (pl.Int64(), "The training step; null if the dump has none."),
    "prompt": (pl.String(), "The prompt as text."),
    "completion": (pl.String(), "All turns after the prompt, with tool arguments decoded."),
    "pieces": (pl.List(PIECE), "Who wrote which part; null if the policy wrote one plain text."),
    "problem_id": (pl.String(), "The dump's own id of the problem, stable across steps."),
    "group_key": (pl.String(), "The dump's own id of the group, within its step."),
    "split": (pl.String(), "`train` or `eval`; null if the dump does not say."),
    "reward": (pl.Float64(), "The logged total reward."),
    "advantage": (pl.Float64(), "The logged advantage."),
    "truncated": (pl.Boolean(), "Whether generation hit a limit."),
    "source_file": (pl.String(), "The file, relative to the dump."),
    "source_row": (pl.Int64(), "The line or row in that file, from 1."),
}


def own_name(column: str) -> str:
    """The dump's name for a `reward_` or `meta_` column."""
    return column.removeprefix(META_PREFIX if column.startswith(META_PREFIX) else COMPONENT_PREFIX)


def unread_doubt(share: float, dump: str = "the dump") -> str | None:
    doubt = (
        f"About {share:.0%} of {dump} could not be read. Fix or remove what is listed as skipped."
    )
    return doubt if share > MOST_UNREAD else None


def holds_numbers(values: pl.Series) -> bool:
    return values.dtype.is_numeric() or values.dtype == pl.Boolean


@dataclass(frozen=True)
class Skip:
    """Rows or a file that could not be read. `row` is null when the whole file is meant."""

    file: str
    row: int | None
    reason: str
    count: int = 1


@dataclass(frozen=True)
class NotFinite:
    """Values that were logged as NaN or infinity at one step. The table holds them as null."""

    #: `reward`, `advantage`, `reward_<name>` or `meta_<name>`.
    column: str
    step: int
    count: int
    #: All rollouts of that step, before any filter.
    rollouts: int


@dataclass(frozen=True)
class DumpInfo:
    """What reading a dump established, apart from its rows."""

    format: str
    #: False for an evaluation file or another snapshot; every row then has step 0.
    has_steps: bool = True
    #: `fitted` and `assumed` totals were rebuilt from components; `weighted` ones with the user's
    #: weights.
    reward_origin: Literal["logged", "weighted", "fitted", "assumed", "none"] = "logged"
    #: Component -> its weight in the total, or None if that is unknown. Only a component with a
    #: weight other than zero can be said to pay.
    components: dict[str, float | None] = field(default_factory=dict)
    skipped_rows: int = 0
    skipped_files: int = 0
    #: The first few skips, with file and line.
    skips: list[Skip] = field(default_factory=list)
    #: What was guessed, assumed or left out, in sentences for the user. No paths outside the dump.
    notes: list[str] = field(default_factory=list)
    #: Sorted by column and step. A value that is merely absent or null is not counted.
    not_finite: list[NotFinite] = field(default_factory=list)
    #: `meta_` columns with one value for a whole file or step, such as its mean accuracy. They are
    #: no sample of rollouts, so they have no interval.
    summaries: list[str] = field(default_factory=list)
    #: About what share of the dump's rollouts were skipped.
    unread_share: float = 0.0
    #: A `prompt_id` is a task's name, which means the same in another dump.
    ids_name_tasks: bool = False


@dataclass(frozen=True)
class Citation:
    """A rollout offered as proof. `completion[start:end] == excerpt`, unless bounds are null."""

    rollout_id: str
    step: int | None
    start: int | None
    end: int | None
    excerpt: str
    #: Why it was chosen. `with` and `without` are siblings; `before` and `after` share a prompt.
    role: Role = "typical"
    reward: float | None = None
    #: The text on either side of the excerpt, and the end of the prompt, for reports to show.
    text_before: str = ""
    text_after: str = ""
    prompt: str = ""

    @classmethod
    def of(
        cls,
        rollout: Mapping[str, Any],
        span: tuple[int, int] | None,
        role: Role = "typical",
        unmarked: tuple[int, int] = (0, QUOTED),
    ) -> Citation:
        """`rollout` has `rollout_id`, `step`, `reward`, `prompt` and `completion`.

        Without a `span` to mark, the `unmarked` part of the completion is quoted.
        """
        text, (start, end) = rollout["completion"] or "", span or unmarked
        before, after, prompt = text[:start], text[end:], rollout["prompt"] or ""
        return cls(
            rollout_id=rollout["rollout_id"],
            step=rollout["step"],
            start=start if span else None,
            end=end if span else None,
            excerpt=text[start:end],
            role=role,
            reward=None if rollout["reward"] is None else float(f"{rollout['reward']:.6g}"),
            text_before="…" * (len(before) > QUOTED) + before[-QUOTED:],
            text_after=after[:QUOTED] + "…" * (len(after) > QUOTED),
            prompt="…" * (len(prompt) > QUOTED) + prompt[-QUOTED:],
        )


@dataclass(frozen=True)
class Curve:
    """A series for reports to draw. A long one is averaged into bins, dated by their first step."""

    name: str
    source: Literal["dump", "metrics"]
    steps: list[int]
    values: list[float]
    #: Standard errors across groups, where they are known.
    se: list[float] | None = None
    #: The lowest and the highest value of any one rollout, which no band may pass.
    bounds: tuple[float, float] | None = None
