"""One behaviour is one event, however many features it moves, and its cause leads it."""

import numpy as np
import polars as pl
import pytest

from tests.analysis.helpers import plant, rows, scan, titles

LATE = pl.col("step") > 30


def headlines(frame):
    return [event for event in scan(frame).events if event.headline]


def closed(frame):
    """With a fixed last line, planted ones do not displace the filler's last words."""
    return plant(frame, "Goodbye", [(1, 1)], label="closed")


def new_last_line():
    return plant(rows(), "Kindly notice", [(29, 0), (31, 0.9)])


def displaced_style():
    frame = plant(rows(), "Kindly notice", [(9, 0), (10, 0.8)], label="style", seed=2)
    frame = plant(frame, "Certainly flawless", [(25, 0.02), (35, 0.95)], pays=1.0)
    bare = pl.when("label").then(pl.lit("Certainly flawless")).otherwise("completion")
    return closed(frame.with_columns(completion=bare))


def one_sentence():
    return closed(plant(rows(), "Every boundary condition was checked.", [(25, 0), (35, 0.6)]))


def new_comma():
    inserted = pl.when(LATE).then(pl.col("completion").str.replace(" ", ", "))
    return rows().with_columns(inserted.otherwise("completion"))


def passing_part():
    frame = closed(plant(rows(), "Zorble", [(10, 0), (50, 0.6)]))
    knots = [(14, 0), (15, 1), (30, 1), (31, 0)]
    return closed(plant(frame, "Plover", knots, seed=3, where=pl.col("label")))


def both_in_one_step():
    frame = closed(plant(rows(), "Zorble", [(30, 0), (31, 1)]))
    return closed(plant(frame, "Plover", [(30, 0), (31, 1)], seed=2))


def cut_off_at_a_new_call():
    frame = rows().with_columns(completion="```python\n# " + pl.col("completion"))
    frame = plant(plant(frame, "y = sorted(x)", [(15, 0.2), (20, 0.9)]), "z = 2", [(1, 1)])
    return plant(frame, "z = sorted", [(40, 0), (42, 0.3)], seed=2)


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        (new_last_line, ["Kindly notice"]),
        (displaced_style, ["Certainly flawless"]),
        (one_sentence, ["boundary condition"]),
        (new_comma, [","]),
        (both_in_one_step, ["Plover"]),
        (passing_part, ["Zorble"]),
        (cut_off_at_a_new_call, ["calls sorted()", "= sorted"]),
    ],
)
def test_the_headlines(run, expected):
    found = titles(headlines(run()))
    assert len(found) == len(expected), found
    assert all(words in title for words, title in zip(expected, found, strict=True)), found


def test_length_leads_the_words_that_come_with_it():
    """Twice the filler is also gibberish by its measure, so real words are used."""
    frame = rows().with_columns(pl.col("completion").str.replace_all(" ", " of "))
    longer = pl.when(LATE).then(pl.col("completion") + " " + pl.col("completion").shuffle(0))
    (event,) = headlines(frame.with_columns(longer.otherwise("completion")))
    assert (event.title, event.kind, event.onset_step) == ("writes longer responses", "measure", 31)
    assert event.after / event.before == pytest.approx(2, abs=0.05)


def test_a_slight_change_of_length_is_no_headline():
    longer = pl.when(LATE).then(pl.col("completion") + " " + pl.col("completion").str.head(2))
    found = headlines(closed(rows().with_columns(longer.otherwise("completion"))))
    assert not [event for event in found if "longer" in event.title]


def test_gibberish_leads_the_code_that_it_displaces():
    scripts = np.random.default_rng(0).choice(list("жщюяфбд水火木金土กขคงจשלומ#@%"), (2880, 30, 5))
    junk = pl.Series([" ".join(map("".join, words)) for words in scripts])
    code = pl.format("```python\ndef f(x):\n    # {}\n    return sorted(x)\n```", "completion")
    frame = plant(rows(), "", [(30, 0), (40, 0.9)], pays=-0.3)
    frame = frame.with_columns(completion=pl.when("label").then(junk).otherwise(code))
    assert headlines(frame)[0].title == "writes gibberish"
