"""The command line that gives a result again, in a form that can be passed on."""

from __future__ import annotations

import os
from collections.abc import Sequence

from rolloutdiff.commands import values
from rolloutdiff.commands.options import OPTIONS, READING, Given, flag, spelled
from rolloutdiff.words import public_name

#: These say where the work is done, and leave the result as it is.
_RUNNING = ("store", "workers", "engine", "ray_address")
#: An endpoint's address may be a secret in itself.
_ENDPOINT = "URL"


def command_words(
    name: str, dumps: Sequence[object], sides: Sequence[Given], **own: object
) -> list[str] | None:
    """None if a table or a definition came from Python, which no command line can name.

    `sides` has the options of each dump, or one entry for all. `own` are options that only this
    command has, each a value or a list of words. URLs lose their logins and queries.
    """
    extras = {
        key: value if isinstance(value, list) else [value]
        for key, value in own.items()
        if value is not None
    }
    named = [*dumps, *(word for words in extras.values() for word in words)]
    defined = (each.source for each in sides[0].get("track", ()))
    if not all(isinstance(word, str | os.PathLike) for word in named) or not all(defined):
        return None
    paths = [public_name(str(dump)) for dump in dumps]
    words = ["rolloutdiff", name, *(f"./{p}" if p.startswith("-") else p for p in paths)]
    for key, given in extras.items():
        words += [flag(key), *(public_name(str(word)) for word in given)]
    for option in OPTIONS:
        if option not in _RUNNING:
            words += _option_words(option, sides)
    return words


def _option_words(name: str, sides: Sequence[Given]) -> list[str]:
    if OPTIONS[name].type is values.SWITCH:
        return [flag(name)] * (name in sides[0])
    each = [spelled(side, [name]).get(name, []) for side in sides]
    if OPTIONS[name].type is values.FILE:
        each = [list(map(public_name, uses)) for uses in each]
    uses = [_ENDPOINT] * len(each[0]) if name == "summarize_url" else each[0]
    if name in READING and any(own != uses for own in each):
        uses = [f"{position}:{use}" for position, own in enumerate(each, 1) for use in own]
    return [word for use in uses for word in (flag(name), use)]
