"""The options that commands share, as decorators."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_WRITERS = {
    "json": "the whole result as JSON",
    "html": "a self-contained HTML report",
    "markdown": "a short summary in Markdown",
    "csv": "the main table as CSV",
    "parquet": "the main table as Parquet",
}


class _Flag(click.Option):
    def __init__(self, *names: Any, section: str, **settings: Any) -> None:
        super().__init__(*names, **settings)
        self.section = section


class Command(click.Command):
    """A command whose help lists its options under headings."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Usage errors point at this command's help, and stray words get their likely mend."""
        ctx.allow_extra_args = True
        try:
            extra = super().parse_args(ctx, args)
        except click.UsageError as error:
            error.ctx = error.ctx or ctx
            raise
        if extra:
            mend = "Put quotes round a value that has spaces in it."
            if os.path.exists(extra[0]) and "dump" in ctx.params:
                mend = (
                    "This command takes one dump. To read several files as one, give their folder "
                    "or a glob in quotes; to set them side by side, use `compare`."
                )
            more = f" and {len(extra) - 1:,} more" if extra[1:] else ""
            ctx.fail(f"Unexpected argument {extra[0]!r}{more}. {mend}")
        return extra

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                sections.setdefault(getattr(option, "section", "Options"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def _flag(section: str, usage: str, meaning: str, **settings: Any) -> Decorator:
    name, _, metavar = usage.partition(" ")
    if metavar:
        settings["metavar"] = metavar
    return click.option(name, cls=_Flag, section=section, help=meaning, **settings)


def _together(*decorators: Decorator) -> Decorator:
    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


# Each may be repeated, since `compare` takes one value for each side.
reading = _together(
    *(
        _flag("Reading", usage, meaning, multiple=True)
        for usage, meaning in {
            "--format NAME": "The dump's format, if it is not recognised.",
            "--map FIELD=COLUMN": "Read a field from this column, or dotted path. Repeatable.",
            "--reward-weights WEIGHTS": "The components' weights: 1,0.5 or tests=1,judge=0.5.",
            "--group-size N": "Take every N consecutive rows as one group.",
            "--split NAME": "Read the train or the eval rows.",
            "--join FILE": "Attach the columns of this table, such as a judge's scores.",
            "--on KEYS": "The columns to join on, separated by commas.",
            "--metrics FILE": "The trainer's metrics, if they are not beside the dump.",
            "--tool-call REGEX": "Tool calls in the text look like this. "
            "It may have the groups (?P<name>), (?P<arguments>) and (?P<result>).",
        }.items()
    )
)

selecting = _together(
    _flag("Selecting", "--steps A:B", "Only these steps, inclusive. Either end may be left out."),
    _flag("Selecting", "--where SQL", "Only the rollouts that meet this SQL condition."),
)

rule = _flag(
    "Judging",
    "--rule",
    "The sequential rule that dates alerts.",
    type=click.Choice(["default", "classic"]),
)
config = _flag("Judging", "--config FILE", "Thresholds, as TOML.")
judging = _together(
    _flag(
        "Judging",
        "--truth COLUMN",
        "An independent score that tells real gains from gamed ones. "
        "If lower is better, for this or any score, write COLUMN:lower.",
    ),
    _flag("Judging", "--proxy COLUMN", "The score that was trained on. Default: the reward."),
    _flag(
        "Judging", "--guard COLUMN", "A score that must not collapse. Repeatable.", multiple=True
    ),
    _flag(
        "Judging",
        "--env COLUMN",
        "The column that says where a prompt comes from. Default: env, data_source or the like.",
    ),
    _flag(
        "Judging",
        "--embedding-model NAME",
        "Find concepts with this sentence-transformers model, from the Hugging Face Hub or a "
        "folder. Default: bundled English word vectors.",
    ),
    config,
)
criteria = _together(
    _flag(
        "Judging", "--criteria FILE", "Bars fixed in advance, as TOML. They set the exit status."
    ),
    _flag("Judging", "--train DUMP", "Report the prompts that also occur in this training dump."),
)
gate = _flag(
    "Judging",
    "--fail-on",
    "Exit with 1 at this severity or above, and with 3 if that cannot be judged.",
    type=click.Choice(["info", "warning", "critical"]),
)

running = _together(
    _flag("Running", "--store DIR", "Keep the store here. Default: the user's cache folder."),
    _flag("Running", "--workers N", "Processes that read the dump. Default: one for each core."),
    _flag("Running", "--engine", "Where the dump is read.", type=click.Choice(["local", "ray"])),
    _flag("Running", "--ray-address ADDRESS", "The Ray cluster to use."),
)

tracking = _together(
    _flag(
        "Tracking",
        "--track FILE|NAME=REGEX",
        "Follow behaviours of your own: those of a TOML file, or one pattern. Repeatable.",
        multiple=True,
    ),
    _flag(
        "Tracking",
        "--time-limit SECONDS",
        "The most that one call of a grader or a tracked function may take. Default: 20, and 0.5 "
        "more for each of its rollouts.",
    ),
    _flag(
        "Tracking",
        "--summarize-url URL",
        "The OpenAI-compatible endpoint for a tracked `ask`, and for --summarize.",
    ),
    _flag("Tracking", "--summarize-model NAME", "The model to ask."),
)

#: It goes with `tracking`, which has the endpoint's flags.
summarizing = _flag(
    "Writing",
    "--summarize",
    "Have a model write a line on each top event. Sends it the cited excerpts.",
    is_flag=True,
)

brief = _flag(
    "Writing",
    "--brief",
    "Write JSON without series, cut to fit a coding agent's context. Implies --json - unless "
    "--json is given.",
    is_flag=True,
)

reusing = click.option(
    "--ignore-last-scan", is_flag=True, help="Do not reuse the options of the last scan."
)


def writing(*kinds: str, **meanings: str) -> Decorator:
    """The writers that a command has: `kinds` with their usual meaning, then `meanings`."""
    chosen = {kind: _WRITERS[kind] for kind in kinds} | meanings
    return _together(
        *(
            _flag(
                "Writing",
                f"--{kind} PATH",
                f"Write {meaning}." + (" A PATH of - is standard output." if position == 0 else ""),
            )
            for position, (kind, meaning) in enumerate(chosen.items())
        )
    )
