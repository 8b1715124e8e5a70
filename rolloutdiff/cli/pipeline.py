"""The way of every command: flags to a request, the work, and its answer to the outputs."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from rolloutdiff.cli import status, streams
from rolloutdiff.cli.outputs import WRITERS, Outputs
from rolloutdiff.commands.flags import COMMANDS, Option
from rolloutdiff.commands.values import SWITCH, TEXT, choice

if TYPE_CHECKING:
    import polars as pl

    from rolloutdiff.analysis.gate import Gate
    from rolloutdiff.commands.request import Request

_FAIL_ON = Option(
    "--fail-on",
    choice("info", "warning", "critical"),
    "Exit with 1 at this severity or above, and with 3 if that cannot be judged.",
    "Judging",
)
_BRIEF = Option(
    "--brief",
    SWITCH,
    "Write JSON without series, cut to fit a coding agent's context. Implies --json - unless "
    "--json is given.",
    "Writing",
)


@dataclass(frozen=True)
class Call:
    request: Request
    outputs: Outputs
    fail_on: str | None


@dataclass(frozen=True)
class Answer:
    """Only what an output asks for is made."""

    #: What the terminal shows, unless standard output is taken.
    screen: Callable[[], str | bytes] | None = None
    #: By the kind of output. `table` gives the CSV and the Parquet.
    texts: Mapping[str, Callable[[], str]] = field(default_factory=dict)
    table: Callable[[], pl.DataFrame] | None = None
    notes: Sequence[str] = ()
    gate: Gate | None = None


def command(
    writes: Mapping[str, str] = WRITERS, gate: bool = False, recall: bool = False
) -> Callable[[Callable[..., Answer]], click.Command]:
    """Makes a command of a function of a `Call` and its own parameters. It has the options that
    `COMMANDS` lists under its name, and its `dump` or `dumps` go into the request.

    `writes` says what each kind of output holds. With `recall`, it says how the last scan read the
    dump.
    """

    def make(work: Callable[..., Answer]) -> click.Command:
        name = work.__name__
        options = COMMANDS.get(name, {})

        @wraps(work)
        def run(**given: Any) -> int:
            from rolloutdiff.commands.request import Request

            outputs, fail_on = Outputs.take(given), given.pop("fail_on", None)
            dumps = [given.pop("dump")] if "dump" in given else given.pop("dumps", ())
            # What follows `compare DUMP --by COLUMN` arrives as further dumps.
            last = 1 if name == "compare" and given["by"] else len(dumps)
            arguments = {keyword: given.pop(keyword) for keyword in options}
            request = Request.of(name, dumps[:last], arguments, dumps[last:])
            outputs.check(request)
            if recall:
                request.recall_reading()
            with streams.progress_bar() as progress:
                answer = work(Call(replace(request, progress=progress), outputs, fail_on), **given)
            return _deliver(answer, outputs)

        made = click.command(name, cls=_Command)(run)
        made.params += map(_Flag, [*options.values(), *[_FAIL_ON] * gate])
        for position, (kind, content) in enumerate(writes.items()):
            meaning = f"Write {content}." + " A PATH of - is standard output." * (position == 0)
            made.params.append(_Flag(Option(f"--{kind} PATH", TEXT, meaning, "Writing")))
        made.params += [_Flag(_BRIEF)] * (writes is WRITERS)
        return made

    return make


def _deliver(answer: Answer, outputs: Outputs) -> int:
    streams.notes(answer.notes)
    if answer.screen and not outputs.uses_stdout:
        streams.write(answer.screen())
    outputs.write(answer.texts, answer.table)
    return status.of_gate(answer.gate) if answer.gate else status.DONE


class _Flag(click.Option):
    def __init__(self, option: Option) -> None:
        choices = option.type.choices
        super().__init__(
            [option.flag],
            help=option.help,
            metavar=option.usage.partition(" ")[2] or None,
            type=click.Choice(choices) if choices else None,
            is_flag=True if option.type is SWITCH else None,
            # A reading option may be repeated too, since `compare` takes one for each side.
            multiple=option.type.repeats or option.scope == "reading",
        )
        self.section = option.section


class _Command(click.Command):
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
