"""The blocks that every page of rollouts uses."""

from __future__ import annotations

from collections.abc import Sequence

from rolloutdiff.numbers import number, signed
from rolloutdiff.report.blocks import Facts, Paragraph, Passage, Quote, Styled, Text, joined
from rolloutdiff.report.pages import passages
from rolloutdiff.stats.arrays import known
from rolloutdiff.viewer.links import Links
from rolloutdiff.viewer.screen import Visit
from rolloutdiff.viewer.selection import Item, Selected
from rolloutdiff.viewer.viewed import Viewed

#: Characters that are shown of a rollout on its own page, and of one among others.
ROOM, SHARED_ROOM = 1_000_000, 60_000


def figures(run: Viewed, item: Item) -> list[Text]:
    """A rollout's reward, and whether it was cut off."""
    row, edge = item.transcript.row, known(run.edges[item.row])
    reward: list[str | Styled] = ["reward ", Styled(number(row["reward"]), "strong")]
    if edge:
        reward.append(f" ({signed(edge)} against its group)")
    return [reward if row["reward"] is not None else "", "cut off" if row["truncated"] else ""]


def components(item: Item) -> list[Text]:
    return [Styled(f"{name} {number(part)}") for name, part in item.transcript.components.items()]


def panel(run: Viewed, item: Item, links: Links, *caption: Text, shared: str | None) -> Quote:
    """A whole rollout among others. It shows its prompt if that is not the `shared` one above."""
    transcript, anchor = item.transcript, anchor_of(item.id, links)
    has_it = Styled("has it", "mark") if item.has_subject else ""
    own = asked(run, transcript.row["prompt"]) if transcript.row["prompt"] != shared else []
    return Quote(
        [*own, *passages.up_to(transcript, item.marks, SHARED_ROOM, anchor)],
        [*caption, *figures(run, item), has_it, *components(item)],
        link_to(item, links),
        outline=passages.outline(transcript, anchor=anchor),
    )


def anchor_of(rollout_id: str, links: Links) -> str:
    """Two sides may hold the same rollout."""
    return f"{rollout_id}-{links.run}"


def link_to(item: Item, links: Links) -> Styled:
    return Styled(item.id[:10], link=links.rollout(item.id))


def asked(run: Viewed, prompt: str | None) -> list[Passage]:
    """The question, and folded under it the prompt as the model saw it."""
    if not (prompt and prompt.strip()):
        return []
    question = run.transcripts.question(prompt)
    whole = [passages.prompt(prompt[:ROOM], "in full", folded=True)]
    return [passages.prompt(question[:SHARED_ROOM]), *whole * (question != prompt.strip())]


def prompt_of(run: Viewed, prompt: str | None) -> list[Quote]:
    """To stand above the rollouts that share it."""
    return [Quote(said)] if (said := asked(run, prompt)) else []


def subject_of(selected: Selected, word: str = "and") -> list[Styled]:
    """What a rollout with the query's subject does."""
    behaviour, text = selected.behaviour, selected.query.text
    does: list[Text] = [Styled(behaviour.title) if behaviour and behaviour.features else ""]
    return joined([*does, ["matches ", Styled(text, "code")] if text else ""], f", {word} ")


def key(selected: Selected, items: Sequence[Item]) -> Paragraph:
    """What the marks on a page mean."""
    titles = dict.fromkeys(Styled(each.title) for item in items for each in item.marked)
    meaning = subject_of(selected, "or") or joined(titles, "; or ")
    if not any(item.marks for item in items):
        return Paragraph("")
    return Paragraph([Styled("Marked", "mark"), ": where it ", *meaning], "quiet")


def place_of(visit: Visit, row: int, *more: Text) -> Facts:
    """A rollout's run, if there are several, and its environment."""
    run, places = visit.run, visit.run.environments
    name = Styled(run.name, "strong") if len(visit.state.runs) > 1 else ""
    return Facts(
        [name, Styled(f"{places.column} = {run.environment_of(row)}") if places else "", *more]
    )
