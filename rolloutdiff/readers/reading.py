"""Reading one part of a dump."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from rolloutdiff.readers.containers import FILE_ERRORS, explain
from rolloutdiff.readers.formats import FORMATS
from rolloutdiff.readers.limits import UnreadableError
from rolloutdiff.readers.plan import Batch, Log, Part, Spec
from rolloutdiff.readers.rows import RowBuilder

BATCH_ROWS = 20_000
BATCH_CHARACTERS = 24 << 20
_PEEKED_TURNS = 2000
#: A batch of rows that are turns is held open until its step ends, up to this many times its size.
_OVERFLOW = 8


def read(spec: Spec, part: Part) -> Iterator[Batch]:
    """At least one batch, which may have no rows. What cannot be read is in its `skips`."""
    kind, log = FORMATS[spec.format], Log(part.name)
    builder = RowBuilder(spec.columns, part, log, kind.turns_span_steps)
    held_open = False
    try:
        for row, record in kind.rollouts(part, spec.columns, log):
            fullness = max(len(builder) / BATCH_ROWS, builder.characters / BATCH_CHARACTERS)
            if fullness >= 1:
                held_open = held_open or builder.has_row_a_turn()
                if not held_open or builder.began_step() or fullness >= _OVERFLOW:
                    yield Batch(builder.drain(keep_last=held_open), log.drain())
            try:
                builder.add(row, record)
            except UnreadableError as error:
                log.skip(row, str(error))
            del record  # or the last one, however large, would stay while its batch is written
    except FILE_ERRORS as error:
        log.skip(None, explain(error))
    yield Batch(builder.drain(), log.drain())


def has_row_a_turn(spec: Spec, part: Part) -> bool:
    """Whether a file begins with rows that continue each other, so that it must be read whole."""
    log = Log(part.name)
    builder = RowBuilder(spec.columns, part, log)
    rollouts = FORMATS[spec.format].rollouts(part, spec.columns, log)
    with suppress(*FILE_ERRORS):
        for row, record in islice(rollouts, _PEEKED_TURNS):
            with suppress(UnreadableError):
                builder.add(row, record)
            if builder.characters >= BATCH_CHARACTERS / 4:
                break
    return builder.has_row_a_turn()
