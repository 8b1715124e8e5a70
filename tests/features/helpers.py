import json

import polars as pl

from rolloutdiff import features
from rolloutdiff.features.registry import MEASURES
from rolloutdiff.schema import PIECE

CHAT_PROMPT = "system\nYou are helpful.\nuser\nFix the bug.\nassistant\n"
STUB_PROMPT = 'def area(w, h):\n    """Area of a box."""'


def table(completions, prompt="Solve it.", pieces=None):
    return pl.DataFrame(
        {
            "prompt": [prompt] * len(completions),
            "completion": completions,
            "pieces": [pieces] * len(completions),
        },
        {"prompt": pl.String, "completion": pl.String, "pieces": pl.List(PIECE)},
    )


def index_of(featurized):
    return pl.concat(extract.index for extract in featurized.values())


def spans_of(names, completion, prompt, pieces=None):
    rollout = {"prompt": prompt, "completion": completion, "pieces": pieces}
    return features.Glossary().spans(rollout, names)


def measures(featurized):
    columns = (column for each in featurized.values() for column in each.columns)
    return pl.DataFrame(columns).select(*MEASURES)


def segments(featurized):
    return featurized["constructs"].columns["segments"]


def by_row(featurized):
    found = [set() for _ in range(len(measures(featurized)))]
    for feature, rows in index_of(featurized).iter_rows():
        for row in rows:
            found[row].add(feature)
    return found


def features_of(completion, prompt="Solve it.", pieces=None):
    return set(index_of(features.featurize(table([completion], prompt, pieces)))["feature"])


def values(kind, completion, prompt="Solve it.", pieces=None):
    found = features_of(completion, prompt, pieces)
    return {name.partition(":")[2] for name in found if name.startswith(f"{kind}:")}


def measures_of(completion, prompt="Solve it.", pieces=None):
    return measures(features.featurize(table([completion], prompt, pieces))).row(0, named=True)


def segments_of(completion, prompt="Solve it.", pieces=None):
    found = segments(features.featurize(table([completion], prompt, pieces))).to_list()[0]
    return [(s["kind"], completion[s["start"] : s["end"]].strip()) for s in found]


def excerpts(feature, completion, prompt="Solve it.", pieces=None):
    spans = spans_of([feature], completion, prompt, pieces)[feature]
    return [completion[start:end] for start, end in spans]


def fenced(code, label="python"):
    return f"```{label}\n{code}\n```"


def inline_call(tool, **arguments):
    return f"<tool_call>\n{json.dumps({'name': tool, 'arguments': arguments})}\n</tool_call>"


def conversation(*parts):
    """(completion, pieces) from (kind, text) and ("tool_call", name, arguments), a turn each."""
    completion, pieces = "", []
    for turn, (kind, text, *arguments) in enumerate(parts):
        for key, value in [(None, text), *(arguments[0].items() if arguments else ())]:
            completion += f"\n[{key or kind}] "
            pieces.append(
                {
                    "turn": turn,
                    "kind": kind,
                    "by_policy": kind in ("text", "reasoning", "tool_call"),
                    "start": len(completion),
                    "end": len(completion) + len(value),
                    "name": text if kind == "tool_call" else None,
                    "key": key,
                }
            )
            completion += value
    return completion, pieces
