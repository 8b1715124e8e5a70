"""Exit statuses. Job scripts halt training on 1, so nothing but a gate may give it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rolloutdiff.cli import streams
from rolloutdiff.words import one_line

if TYPE_CHECKING:
    from rolloutdiff.analysis.gate import Gate

DONE = 0
GATE_TRIPPED = 1
UNUSABLE = 2
NOT_JUDGED = 3
INTERNAL_ERROR = 70
INTERRUPTED = 130
#: What a shell reports for a program whose reader has gone.
PIPE_CLOSED = 141


def of_gate(gate: Gate) -> int:
    """The status for a gate. Why it is not 0 goes to standard error."""
    if gate.outcome == "tripped":
        streams.complain(f"Gate tripped: {one_line(gate.reason)}.")
        return GATE_TRIPPED
    if gate.outcome == "unjudged":
        streams.complain(f"The gate could not be judged: {one_line(gate.reason)}.")
        return NOT_JUDGED
    return DONE
