"""What a page needs besides its result: the rollouts, where figures lead, and how much to show."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from rolloutdiff.commands.dumps import split_window
from rolloutdiff.commands.flags import READING
from rolloutdiff.commands.options import as_arguments
from rolloutdiff.report.blocks import Paragraph
from rolloutdiff.report.escape import shell_command
from rolloutdiff.words import count, public_name

if TYPE_CHECKING:
    from rolloutdiff.analysis.compare.results import Metric
    from rolloutdiff.analysis.results import Member
    from rolloutdiff.commands.request import Request
    from rolloutdiff.commands.transcripts import Transcripts


class Links:
    """Where figures lead. In a report they lead nowhere, and the viewer overrides that.

    `found` is an event, an early warning, or a tracked behaviour or one there from the start.
    """

    def rollout(self, rollout_id: str, found: Any = None) -> str | None:
        return None

    def side_of(self, rollout_id: str, found: Any = None) -> str:
        """The name of the side that holds it, in a comparison."""
        return ""

    def by_step(self, found: Any = None) -> Callable[[int, int], str] | None:
        return None

    def feature(self, name: str) -> str | None:
        return None

    def lists(self, found: Any) -> Iterable[tuple[str, str]]:
        """The name and the address of each list of rollouts that shows a behaviour."""
        return ()

    def moves(self, metric: Metric, way: str, at: int | None = None) -> str | None:
        """The prompts that were `won`, or `lost`: the first of them, or the one `at` a place."""
        return None

    def of_run(self, number: int) -> Links:
        """Those of one run among several, from 1."""
        return self

    def overview(self) -> str | None:
        return None

    def marking(self, members: Sequence[Member]) -> Links:
        """Those that lead to rollouts with a behaviour of several runs marked."""
        return self

    def of_features(self, members: Sequence[Member]) -> str | None:
        return None


@dataclass(frozen=True)
class Limits:
    """How much the details show. Whatever is left out is counted on the page."""

    #: The behaviours that get charts and every citation.
    full: int = 15
    #: The rows of any list.
    rows: int = 400
    #: The characters to which a cited rollout can be opened.
    characters: int = 30_000


@dataclass(frozen=True)
class Context:
    #: Without one, no command is suggested.
    request: Request | None = None
    #: Without them, a rollout is quoted as far as its citation holds it.
    transcripts: Transcripts | None = None
    links: Links = field(default_factory=Links)
    limits: Limits = Limits()

    @property
    def inputs(self) -> list[str]:
        return [*map(public_name, self.request.names)] if self.request else []

    def briefer(self, among: int = 5) -> Context:
        """For one of several parts that share a page."""
        full, rows = (max(most // among, 1) for most in (self.limits.full, self.limits.rows))
        return replace(self, limits=replace(self.limits, full=full, rows=max(rows, 5)))

    def command(self, name: str, *words: str, dump: object = None) -> str | None:
        """A command on the same rollouts, or on one `dump` among them. None if no path has them."""
        request = self.request
        if request is None or not isinstance(path := dump or request.dumps[-1], str):
            return None
        within = (at for at, each in enumerate(request.dumps) if path.startswith(str(each)))
        given = request.givens[min(next(within, len(request.dumps)), len(request.givens) - 1)]
        kept = {*READING, "steps", "where"} - ({"reward_weights"} if name == "regrade" else set())
        if request.command in ("scan", "runs") and name in ("show", "sql", "view"):
            kept = set()  # They reuse the options of the scan.
        if len(request.dumps) == 1 and dump is None:
            kept.add("store")
        typed = map(public_name, [str(split_window(path)[0]), *as_arguments(given, kept)])
        return shell_command(name, next(typed), *words, *typed)


def more(total: int, shown: int, name: str) -> list[Paragraph]:
    left = count(total - shown, f"more {name}")
    return [Paragraph(f"And {left}, which `--json` lists.", "quiet")] * (total > shown)
