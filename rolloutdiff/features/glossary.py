"""How the features of one run are said, and where they are in a rollout."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from rolloutdiff.config import FeatureSettings
from rolloutdiff.features.contract import Featurizer
from rolloutdiff.features.document import Span
from rolloutdiff.features.registry import KINDS, OWNERS

F = TypeVar("F", bound=Featurizer)


@dataclass(frozen=True)
class Entry:
    """A feature that a scan added."""

    wording: str
    #: Features whose spans are its spans.
    parts: Sequence[str] = ()
    #: `rollout_id` -> spans of its own.
    spans: Mapping[str, Sequence[Span]] = field(default_factory=dict)


@dataclass(frozen=True)
class Glossary:
    settings: FeatureSettings = field(default_factory=FeatureSettings)
    #: The featurizers that were fitted on the run, by class.
    fitted: Mapping[type[Featurizer], Featurizer] = field(default_factory=dict)
    added: Mapping[str, Entry] = field(default_factory=dict)

    def featurizer(self, which: type[F]) -> F:
        """With the run's model, if it has one."""
        found = self.fitted.get(which) or which(self.settings)
        assert isinstance(found, which)
        return found

    def with_entries(self, entries: Mapping[str, Entry]) -> Glossary:
        return replace(self, added={**self.added, **entries})

    def describe(self, name: str) -> str:
        """What a rollout with this feature does, such as `calls isinstance()`."""
        prefix, colon, value = name.partition(":")
        if name in self.added:
            return self.added[name].wording
        if not colon or prefix not in KINDS:
            return name
        if prefix in OWNERS:
            return self.featurizer(OWNERS[prefix]).describe(name)
        return KINDS[prefix].phrase.format(value)

    def spans(self, rollout: Mapping[str, Any], features: Iterable[str]) -> dict[str, list[Span]]:
        """Each (start, end) of each feature in the completion, in characters and in order.

        `rollout` has `prompt`, `completion`, `pieces` and, for added features, `rollout_id`.
        """
        entries = {name: self.added.get(name) or Entry("", [name]) for name in features}
        found = self._read_spans(rollout, {part for e in entries.values() for part in e.parts})
        return {
            name: sorted(
                {span for part in entry.parts for span in found.get(part, ())}
                | set(entry.spans.get(rollout.get("rollout_id", ""), ()))
            )
            for name, entry in entries.items()
        }

    def _read_spans(self, rollout: Mapping[str, Any], features: set[str]) -> dict[str, list[Span]]:
        asked: dict[type[Featurizer], list[str]] = {}
        for feature in sorted(features):
            if owner := OWNERS.get(feature.partition(":")[0]):
                asked.setdefault(owner, []).append(feature)
        if not asked:
            return {}
        from rolloutdiff.features.rollout import read_rollout  # late: it compiles many patterns

        texts = rollout["prompt"], rollout["completion"], rollout["pieces"]
        document = read_rollout(*texts, keep_spans=True, tool_call=self.settings.tool_call)
        locate = document.locate
        return {
            name: [(locate(start), locate(end)) for start, end in spans]
            for owner, names in asked.items()
            for name, spans in self.featurizer(owner).spans(document, names).items()
            if name in features
        }
