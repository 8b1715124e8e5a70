"""What a command is asked to do, from the command line or from Python."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl

from rolloutdiff import store as stores
from rolloutdiff.commands import values
from rolloutdiff.commands.dumps import (
    Dump,
    Opened,
    Progress,
    as_dump,
    as_file,
    last_options,
    open_dump,
    split_window,
)
from rolloutdiff.commands.flags import COMMANDS, READING, Option
from rolloutdiff.commands.options import Given, Options, as_arguments, typed, typed_by_side
from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.store.folder import log
from rolloutdiff.words import public_name

#: The commands that take several dumps, each with reading options of its own.
_SEVERAL = ("compare", "runs", "view")
#: An endpoint's address may be a secret in itself.
_ENDPOINT = "URL"


@dataclass(frozen=True)
class Request:
    command: str
    dumps: Sequence[Dump]
    #: The options of each dump.
    givens: Sequence[Given]
    #: Called with (done, total) while a dump is read.
    progress: Progress | None = None
    #: What follows `compare --by COLUMN`.
    by_values: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        command: str,
        dumps: Sequence[object],
        arguments: Mapping[str, Any],
        by_values: Sequence[str] = (),
    ) -> Request:
        """From flags or keywords, and `progress`. Refuses a wrong one before any work is done."""
        known, named = COMMANDS.get(command, {}), {}
        for keyword, value in arguments.items():
            if keyword in known:
                is_table = isinstance(value, pl.LazyFrame) or hasattr(value, "__arrow_c_stream__")
                is_file = known[keyword].type is values.FILE
                named[known[keyword].name] = as_file(value) if is_table and is_file else value
            elif keyword != "progress":
                raise UsageError(f"Unknown option {keyword!r}. {suggest(keyword, known)}")
        several = command in _SEVERAL and dumps
        givens = typed_by_side(named, len(dumps)) if several else [typed(named)]
        return cls(command, [*map(as_dump, dumps)], givens, arguments.get("progress"), by_values)

    @cached_property
    def each(self) -> list[Options]:
        return [Options.of(given) for given in self.givens]

    @property
    def options(self) -> Options:
        """Only the reading options differ from one dump to another."""
        return self.each[0]

    @property
    def names(self) -> list[str]:
        """The dumps that are paths."""
        return [dump for dump in self.dumps if isinstance(dump, str)]

    def open(self) -> Opened:
        return open_dump(self.dumps[0], self.options, self.progress)

    def reopen(self) -> Opened:
        """With the options of the dump's last scan, but for those that are given anew.

        A query sees every row unless it selects some itself.
        """
        (dump,), (given,) = self.dumps, self.givens
        reused: Given = {}
        if isinstance(dump, str) and "ignore_last_scan" not in given:
            last = last_options(dump, given)
            # A store has its rows, joined columns and metrics inside it.
            settled = {*given, *(READING if last and stores.is_store(dump) else ())}
            settled |= {"steps", "where", "split"} if self.command == "sql" else set()
            reused = {name: value for name, value in last.items() if name not in settled}
        if reused:
            log.warning(
                "Reusing the last scan's options: %s (--ignore-last-scan drops them)",
                _typed(reused),
            )
        whole = reused | given
        # The settings file matters only to another scan, and may be gone by now.
        options = Options.of({name: value for name, value in whole.items() if name != "config"})
        keep_settings = "tool_call" not in given
        return open_dump(dump, replace(options, given=whole), self.progress, keep_settings)

    def recall_reading(self) -> None:
        """Says how the last scan read a lone dump, if this request has no way to read it."""
        paths = {str(split_window(name)[0]) for name in self.names}
        if len(paths) != 1 or any(name in given for given in self.givens for name in READING):
            return
        last = {} if stores.is_store(path := paths.pop()) else last_options(path, self.givens[0])
        if reading := {name: last[name] for name in last if name in READING}:
            log.warning(
                "Only `show` and `sql` reuse the last scan's options. To read the dump as it did, "
                "add: %s",
                _typed(reading),
            )

    def words(self) -> list[str] | None:
        """The command line that gives the result again, with no URL's login or query.

        None if a table, a function or a definition came from Python, which it could not name.
        """
        first = self.givens[0]
        sources = [*self.dumps, first.get("train", ""), first.get("grader", "")]
        sources += [each.source for each in first.get("track", ())]
        if not all(isinstance(source, str) for source in sources):
            return None
        words = ["rolloutdiff", self.command]
        words += [f"./{p}" if p.startswith("-") else p for p in map(public_name, self.names)]
        for option in COMMANDS[self.command].values():
            if option.section != "Running":  # That leaves the result as it is.
                words += self._words_of(option) + [*self.by_values] * (option.name == "by")
        return words

    def _words_of(self, option: Option) -> list[str]:
        name = option.name
        if option.type is values.SWITCH:
            return [option.flag] * (name in self.givens[0])
        each = [option.type.spell(own[name]) if name in own else [] for own in self.givens]
        if option.type in (values.FILE, values.DUMP):
            each = [list(map(public_name, uses)) for uses in each]
        uses = [_ENDPOINT] * len(each[0]) if name == "summarize_url" else each[0]
        if option.scope == "reading" and any(own != uses for own in each):
            uses = [f"{position}:{use}" for position, own in enumerate(each, 1) for use in own]
        return [word for use in uses for word in (option.flag, use)]


def _typed(given: Given) -> str:
    return shlex.join(map(public_name, as_arguments(given)))
