"""slime's debug rollout data: `torch.save` files, read without torch and without unpickling."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import ClassVar

from rolloutdiff.readers.containers.archives import open_archive
from rolloutdiff.readers.containers.pickles import read_pickle
from rolloutdiff.readers.fields import DERIVED
from rolloutdiff.readers.files import DumpFile
from rolloutdiff.readers.formats.base import Columns, Format, has_keys
from rolloutdiff.readers.limits import UnreadableError
from rolloutdiff.readers.plan import Log, Numbered, Part, Record
from rolloutdiff.readers.values import as_dict, as_list, to_text

_STEP, _SPLIT = DERIVED + "step", DERIVED + "split"


class Slime(Format):
    name = "slime"
    columns: ClassVar[Columns] = {
        "step": [_STEP],
        "prompt": ["prompt"],
        "completion": ["response"],
        "group_key": ["group_index"],
        "split": [_SPLIT],
        "reward": ["reward"],
        "truncated": ["status"],
    }
    components_add_up = False

    def recognises(self, source: DumpFile, record: Record) -> bool:
        return source.container == "pt" and has_keys(record, "samples")

    def records(self, part: Part, log: Log) -> Iterator[Numbered]:
        if part.source.container != "pt":
            yield from super().records(part, log)
            return
        with open_archive(part.source) as archive:
            name = next((name for name in archive.members if name.endswith("data.pkl")), None)
            content = as_dict(read_pickle(archive.read(name))) if name else {}
        if not isinstance(content.get("samples"), list):
            raise UnreadableError("it holds no `samples`, so it is not slime's rollout data")
        yield 0, content

    def expand(self, record: Record, columns: Columns, log: Log) -> Iterable[Record]:
        """Samples that share their own `rollout_id` are pieces of one rollout."""
        listed = as_list(record.get("samples"))
        samples = [as_dict(s) for item in listed for s in (as_list(item) or [item])]
        links = [to_text(sample.get("rollout_id")) for sample in samples]
        linked = len(set(links)) > 1
        rollouts: dict[object, Record] = {}
        for position, (sample, link) in enumerate(zip(samples, links, strict=True)):
            key = (link, to_text(sample.get("group_index"))) if linked and link else position
            if earlier := rollouts.get(key):
                log.remark("{rows} held further pieces of a split rollout, and joined it.")
                texts = (to_text(piece.get("response")) or "" for piece in (earlier, sample))
                sample = sample | {"prompt": earlier.get("prompt"), "response": "\n\n".join(texts)}
            rollouts[key] = sample
        for sample in rollouts.values():
            sample.pop("rollout_id", None)
            # A removed sample is masked out of the loss.
            split = "removed" if sample.get("remove_sample") else None
            yield sample | {_STEP: record.get("rollout_id"), _SPLIT: split}
