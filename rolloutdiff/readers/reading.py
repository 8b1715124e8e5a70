"""Reading one part of a dump."""

from __future__ import annotations

from collections.abc import Iterator

from rolloutdiff.readers.containers import FILE_ERRORS, explain
from rolloutdiff.readers.formats import FORMATS
from rolloutdiff.readers.limits import UnreadableError
from rolloutdiff.readers.plan import Batch, Log, Part, Spec
from rolloutdiff.readers.rows import RowBuilder

BATCH_ROWS = 20_000
BATCH_CHARACTERS = 24 << 20


def read(spec: Spec, part: Part) -> Iterator[Batch]:
    """At least one batch, which may have no rows. What cannot be read is in its `skips`."""
    log = Log(part.name)
    builder = RowBuilder(spec.columns, part, log)
    try:
        for row, record in FORMATS[spec.format].rollouts(part, spec.columns, log):
            if len(builder) >= BATCH_ROWS or builder.characters >= BATCH_CHARACTERS:
                yield Batch(builder.drain(), log.drain())
            try:
                builder.add(row, record)
            except UnreadableError as error:
                log.skip(row, str(error))
    except FILE_ERRORS as error:
        log.skip(None, explain(error))
    yield Batch(builder.drain(), log.drain())
