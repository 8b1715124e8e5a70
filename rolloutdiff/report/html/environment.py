"""The Jinja environment of every page. Whatever a template prints is made inert, then escaped."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from rolloutdiff import numbers, words
from rolloutdiff.commands.dumps import split_window
from rolloutdiff.commands.sides import side_names
from rolloutdiff.excerpts import abridge
from rolloutdiff.features.naming import describe, is_feature
from rolloutdiff.report import escape, story, wording
from rolloutdiff.report.drawing import PALETTE
from rolloutdiff.report.html import charts, citations, reading
from rolloutdiff.report.wording import compare as compare_words
from rolloutdiff.report.wording import examples
from rolloutdiff.report.wording import regrade as regrade_words
from rolloutdiff.report.wording import runs as runs_words
from rolloutdiff.report.wording import tracked as tracked_words
from rolloutdiff.version import __version__

#: A name between backticks, unless it is inside a quotation of the model's.
_QUOTED_OR_CODE = re.compile(r'"[^"]*"|(?<![`\w])`([^`\s][^`]{0,200})`(?![`\w])')
_LONGEST_PATH = 40


@cache
def environment(*packages: str) -> Environment:
    """The templates of `packages` take the place of the report's that have the same name."""
    made = Environment(
        loader=ChoiceLoader([PackageLoader(name) for name in (*packages, __package__)]),
        autoescape=True,
        finalize=_inert,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,  # folding constants takes longer than it saves
    )
    made.globals.update(
        story=story,
        examples=examples,
        wording=wording,
        compared=compare_words,
        followed=tracked_words,
        regraded=regrade_words,
        several=runs_words,
        charts=charts,
        citations=citations,
        reading=reading,
        carriers_sql=escape.carriers_sql,
        flat_settings=_flat_settings,
        palette=PALETTE,
        installed_version=__version__,
        embedded=False,
        links=None,
        run_links=None,
    )
    made.tests["feature"] = is_feature
    made.filters.update(
        line=escape.one_line,
        heading=lambda title, limit: _prose(escape.short_title(title, limit)),
        shortened=_shortened,
        prose=_prose,
        short_names=_short_names,
        check_title=_check_title,
        describe=describe,
        percent=numbers.percent,
        number=numbers.number,
        signed=numbers.signed,
        counted=words.count,
        listing=words.listing,
    )
    return made


def _inert(value: object) -> object:
    return (
        escape.visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value
    )


def _prose(sentence: str, limit: int = 1000) -> Markup:
    """One of our sentences as one line, with its `names` set as code."""
    line, parts, done = escape.one_line(sentence, limit), [], 0
    for found in _QUOTED_OR_CODE.finditer(line):
        if found[1]:
            parts += [line[done : found.start()], Markup("<code>{}</code>").format(found[1])]
            done = found.end()
    return Markup().join([*parts, line[done:]])


def _shortened(text: str, limit: int) -> str:
    """Cuts out the middle, since a prompt's question may stand at either end."""
    return abridge(text, [], limit)[0]


def _short_names(inputs: Sequence[str]) -> list[str]:
    """A long or absolute path becomes the dump's own name."""
    own = side_names([split_window(name) if "://" not in name else (name, None) for name in inputs])
    return [
        short if os.path.isabs(name) or len(name) > _LONGEST_PATH else name
        for name, short in zip(inputs, own, strict=True)
    ]


def _check_title(signature_id: str) -> str:
    return _check_titles().get(signature_id, signature_id)


@cache
def _check_titles() -> dict[str, str]:
    from rolloutdiff.signatures.registry import load_signatures

    return {signature.id: signature.title for signature in load_signatures().signatures}


def _flat_settings(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flat_settings(value, f"{prefix}{name}.")
        elif value not in (None, [], ()):
            yield prefix + name, str(value)
