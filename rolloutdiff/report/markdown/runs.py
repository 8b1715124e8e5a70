"""Several runs as Markdown."""

from __future__ import annotations

from collections.abc import Iterator

from rolloutdiff.analysis.runs.results import RunsResult
from rolloutdiff.report.escape import short_title
from rolloutdiff.report.markdown.parts import inline, list_of, notes, prose, table_of
from rolloutdiff.report.wording import runs as words


def runs_blocks(result: RunsResult) -> Iterator[str]:
    runs, names = result.runs, words.setting_names(result)
    yield f"**{inline(words.opening(result))}**"
    yield prose(words.weight_of_evidence(result))
    about = [["verdict", *map(words.status, runs)], ["reward", *map(words.reward, runs)]]
    about += [[name, *(words.setting(run, name) for run in runs)] for name in names]
    yield table_of(["Run", *(run.name for run in runs)], about)
    yield prose(words.settings_remark(result))
    yield table_of(
        ["Behaviour", *(run.name for run in runs)],
        [
            [
                short_title(each.title, 160),
                *(f"{words.levels(each, cell)} {words.mark(cell)}" for cell in each.runs),
            ]
            for each in result.behaviours
        ],
    )
    yield prose(f"{words.LEGEND}." if result.behaviours else None)
    told = [
        f"**{inline(short_title(each.title, 160))}** ({each.severity}). "
        + prose(*words.sentences(each, result), words.commonest(each))
        for each in words.told(result)
    ]
    yield list_of("What replicates", told)
    causes = [f"**{inline(r.name)}**: {inline(said)}" for r in runs if (said := words.cause(r))]
    yield list_of("Why each is broken or suspect", causes)
    yield notes(*words.skipped(result), *result.notes)
