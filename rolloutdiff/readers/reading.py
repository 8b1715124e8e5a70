"""Reading one part of a dump."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from rolloutdiff.readers.containers import FILE_ERRORS, explain
from rolloutdiff.readers.fields import NoCompletionError, find_path
from rolloutdiff.readers.formats import FORMATS
from rolloutdiff.readers.leaves import could_be_rollout
from rolloutdiff.readers.limits import UnreadableError
from rolloutdiff.readers.plan import Batch, Log, Part, Record, Spec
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
    held_open, added, asides = False, 0, 0
    try:
        if part.problem:
            raise UnreadableError(part.problem)
        for row, record in kind.rollouts(part, spec.columns, log):
            fullness = max(len(builder) / BATCH_ROWS, builder.characters / BATCH_CHARACTERS)
            if fullness >= 1:
                held_open = held_open or builder.has_row_a_turn()
                if not held_open or builder.began_step() or fullness >= _OVERFLOW:
                    yield Batch(builder.drain(keep_last=held_open), log.drain())
            try:
                builder.add(row, record)
                added += 1
            except UnreadableError as error:
                if isinstance(error, NoCompletionError) and _is_aside(spec, row, record):
                    asides += 1
                else:
                    log.skip(row, str(error))
            del record  # or the last one, however large, would stay while its batch is written
    except FILE_ERRORS as error:
        log.skip(None, explain(error))
    if not (added or log.entries) and part.stop is None:
        log.skip(None, "it has no rollouts" if asides else "it is empty")
    elif asides:
        log.remark("Left out {rows} of settings or metrics, with no prompt or completion.", asides)
    yield Batch(builder.drain(), log.drain())


def _is_aside(spec: Spec, row: int, record: Record) -> bool:
    """Whether a record of a home-made log was never meant as a rollout."""
    texts = (
        n for field in ("prompt", "completion", "messages") for n in spec.columns.get(field, ())
    )
    if spec.format != "generic" or any(find_path(name, record) for name in texts):
        return False
    return row == 1 or not could_be_rollout(record)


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
