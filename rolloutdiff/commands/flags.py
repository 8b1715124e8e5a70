"""Every option, declared once. A row gives the flag, its help, and the keyword in Python.

The value is then `Options.NAME`, and fills a field of that name in `ReadOptions`, `Judging` or
`Execution`. Nothing slow to load is imported here, so that `--help` answers at once.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from rolloutdiff.commands import values
from rolloutdiff.commands.values import COUNT, FILE, SCORE, SWITCH, TEXT, choice

#: `reading` changes which rows a dump gives, and may differ by side. `judging` changes a scan's
#: result. A scan records both for `show` and `sql`. The rest hold for `this_command` alone, so
#: Python is run, and a model called, only when the command names them.
Scope = Literal["reading", "judging", "this_command"]


@dataclass(frozen=True)
class Option:
    #: The flag, and what follows it.
    usage: str
    type: values.Type
    help: str
    #: Its heading in the help.
    section: str = "Options"
    scope: Scope = "this_command"
    #: Given if the flag means something else to other commands.
    alias: str | None = None

    @property
    def flag(self) -> str:
        return self.usage.partition(" ")[0]

    @property
    def keyword(self) -> str:
        return self.flag.removeprefix("--").replace("-", "_")

    @property
    def name(self) -> str:
        return self.alias or self.keyword


def _group(section: str, scope: Scope, *rows: tuple[str, values.Type, str]) -> list[Option]:
    return [Option(*row, section, scope) for row in rows]


_READ = _group(
    "Reading",
    "reading",
    ("--format NAME", TEXT, "The dump's format, if it is not recognised."),
    (
        "--map FIELD=COLUMN",
        values.MAPPING,
        "Read a field from this column, or dotted path. Repeatable.",
    ),
    (
        "--reward-weights WEIGHTS",
        values.WEIGHTS,
        "The components' weights: 1,0.5 or tests=1,judge=0.5.",
    ),
    ("--group-size N", COUNT, "Take every N consecutive rows as one group."),
    ("--split NAME", TEXT, "Read the train or the eval rows."),
    ("--join FILE", FILE, "Attach the columns of this table, such as a judge's scores."),
    ("--on KEYS", values.KEYS, "The columns to join on, separated by commas."),
    ("--metrics FILE", FILE, "The trainer's metrics, if they are not beside the dump."),
) + _group(
    "Reading",
    "judging",
    (
        "--tool-call REGEX",
        TEXT,
        "Tool calls in the text look like this. "
        "It may have the groups (?P<name>), (?P<arguments>) and (?P<result>).",
    ),
)
_SELECT = _group(
    "Selecting",
    "judging",
    ("--steps A:B", values.STEPS, "Only these steps, inclusive. Either end may be left out."),
    ("--where SQL", TEXT, "Only the rollouts that meet this SQL condition."),
)
_RULE, *_JUDGE = _group(
    "Judging",
    "judging",
    ("--rule", choice("default", "classic"), "The sequential rule that dates alerts."),
    (
        "--truth COLUMN",
        SCORE,
        "An independent score that tells real gains from gamed ones. "
        "If lower is better, for this or any score, write COLUMN:lower.",
    ),
    ("--proxy COLUMN", SCORE, "The score that was trained on. Default: the reward."),
    ("--guard COLUMN", values.SCORES, "A score that must not collapse. Repeatable."),
    (
        "--env COLUMN",
        TEXT,
        "The column that says where a prompt comes from. Default: env, data_source or the like.",
    ),
    (
        "--embedding-model NAME",
        values.MODEL,
        "Find concepts with this sentence-transformers model, from the Hugging Face Hub or a "
        "folder. Default: bundled English word vectors.",
    ),
    ("--config FILE", FILE, "Thresholds, as TOML."),
)
_CRITERIA = _group(
    "Judging",
    "this_command",
    ("--criteria FILE", FILE, "Bars fixed in advance, as TOML. They set the exit status."),
    ("--train DUMP", values.DUMP, "Report the prompts that also occur in this training dump."),
)
_TRACK = _group(
    "Tracking",
    "this_command",
    (
        "--track FILE|NAME=REGEX",
        values.DEFINITIONS,
        "Follow behaviours of your own: those of a TOML file, or one pattern. Repeatable.",
    ),
    (
        "--time-limit SECONDS",
        values.SECONDS,
        "The most that one call of a grader or a tracked function may take. Default: 20, and 0.5 "
        "more for each of its rollouts.",
    ),
    (
        "--summarize-url URL",
        TEXT,
        "The OpenAI-compatible endpoint for a tracked `ask`, and for --summarize.",
    ),
    ("--summarize-model NAME", TEXT, "The model to ask."),
)
_RUN = _group(
    "Running",
    "this_command",
    ("--store DIR", FILE, "Keep the store here. Default: the user's cache folder."),
    ("--workers N", COUNT, "Processes that read the dump. Default: one for each core."),
    ("--engine", choice("local", "ray"), "Where the dump is read."),
    ("--ray-address ADDRESS", TEXT, "The Ray cluster to use."),
)
_SUMMARIZE = Option(
    "--summarize",
    SWITCH,
    "Have a model propose behaviours, verify them on other prompts, and write a line on each top "
    "event. Sends it about 230 rollouts with their prompts.",
    "Judging",
)
_IGNORE = Option("--ignore-last-scan", SWITCH, "Do not reuse the options of the last scan.")
_BY_COLUMN = Option(
    "--by COLUMN [VALUES ...]",
    TEXT,
    "Make the sides from one dump: one for each value, or for each list such as 0,1.",
)
_BY_SETTING = Option(
    "--by SETTING",
    TEXT,
    "Group the runs by this setting of their config files, and test between the groups.",
)
_NEW_REWARD = [
    Option(
        "--grader FILE.py:FUNCTION",
        values.FUNCTION,
        "Score the rollouts with this TRL-style reward function. It is the whole new reward, "
        "unless it is named after a component, which it then replaces.",
    ),
    Option("--column NAME", TEXT, "Take this column as the new reward."),
    Option(
        "--reward-weights WEIGHTS",
        values.WEIGHTS,
        "The components' weights in the new reward: 1,0.5 or tests=1,judge=0.5.",
        alias="new_weights",
    ),
]

_ROWS = [*_READ, *_SELECT]
#: Command -> its options by keyword. Of two with one keyword, the first counts.
COMMANDS = {
    command: {each.keyword: next(o for o in own if o.flag == each.flag) for each in own}
    for command, own in {
        "scan": [*_ROWS, _RULE, *_JUDGE, *_TRACK, *_RUN, _SUMMARIZE],
        "view": [_IGNORE, *_ROWS, _RULE, *_JUDGE, *_TRACK, *_RUN],
        "show": [_IGNORE, *_ROWS, _RULE, *_JUDGE, *_RUN],
        "sql": [_IGNORE, *_ROWS, *_RUN],
        "compare": [_BY_COLUMN, *_ROWS, *_JUDGE, *_CRITERIA, *_TRACK, *_RUN, _SUMMARIZE],
        "runs": [_BY_SETTING, *_ROWS, *_JUDGE, *_TRACK, *_RUN],
        "regrade": [*_NEW_REWARD, *_ROWS, *_JUDGE, *_TRACK, *_RUN],
        "doctor": [*_ROWS, *_JUDGE, *_RUN],
        "watch": [*_ROWS, _RULE, *_JUDGE, *_TRACK, *_RUN],
        "evaluate": [*_ROWS, _RULE, *_JUDGE, *_RUN],
        "ingest": [*_READ, *_RUN],
        "demo": _RUN,
    }.items()
}
OPTIONS = {option.name: option for own in COMMANDS.values() for option in own.values()}
READING = tuple(name for name, option in OPTIONS.items() if option.scope == "reading")
JUDGING = tuple(name for name, option in OPTIONS.items() if option.scope == "judging")
