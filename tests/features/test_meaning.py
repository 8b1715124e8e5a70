"""Sentences, their vectors, and the concepts that are fitted on them."""

import json
import random
import subprocess
import sys
from importlib.metadata import distribution
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import rolloutdiff
from rolloutdiff import store
from rolloutdiff.config import Execution, FeatureSettings, Selection
from rolloutdiff.errors import UsageError
from rolloutdiff.features.meaning import Concepts, embed, model, vectors
from rolloutdiff.features.meaning.sentences import sentences_in, split_sentences
from rolloutdiff.features.rollout import read_rollout
from rolloutdiff.store import fitting, workers
from tests.store.helpers import live_run

TOPICS = ["volcanoes", "opera", "tennis", "whales", "taxes", "bread", "chess", "Norway"]
SORRY = [
    "I am sorry, the system failed.",
    "Sorry, our system has an error.",
    "I apologize, the system is down.",
    "Apologies, there was a system failure.",
]
HAPPY = [
    "That is wonderful, great news!",
    "What great and fantastic news!",
    "This is excellent, fantastic news!",
    "Such wonderful, amazing news!",
]
FACTS = ["Here is a fact about {}.", "Many people study {} for years."]


def frame(steps=16, turn=8):
    """The policy apologises until `turn`, and then cheers."""
    rng = random.Random(0)
    return pl.DataFrame(
        {
            "step": step,
            "prompt": f"Tell me about {topic}.",
            "completion": f"{rng.choice(SORRY if step < turn else HAPPY)} "
            + rng.choice(FACTS).format(topic),
            "trial": trial,
        }
        for step in range(steps)
        for topic in TOPICS
        for trial in range(2)
    )


def ingest(rows, place, concepts=4, **settings):
    settings = FeatureSettings(concepts=concepts, **settings)
    return store.ingest(rows, execution=Execution(str(place), 1), settings=settings)


def concepts_of(run):
    return run.glossary.featurizer(Concepts).concepts


def concept_like(run, sentences):
    (name,) = (name for name, each in concepts_of(run).items() if each.sentence in sentences)
    return name


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It is 3.5 m, e.g. a van. Really?! Yes", ["It is 3.5 m, e.g. a van.", "Really?!", "Yes"]),
        ('He said "go." Then left.', ['He said "go."', "Then left."]),
        ("Steps:\n1. Mix it  \n- **Bake** it.", ["Steps:", "Mix it", "**Bake** it."]),
        ("你好。今天下雨了！好吗", ["你好。", "今天下雨了！", "好吗"]),
        ("<think>So a < b.</think><answer>Take a.</answer>", ["So a < b.", "Take a."]),
        ("Try this.\n```python\nprint('Hello there.')\n```\nDone.", ["Try this.", "Done."]),
        ("42. ... !!!", []),
    ],
)
def test_sentences(text, expected):
    said = read_rollout("", text, None).said(("prose", "reasoning"))
    assert [said[start:end] for start, end in split_sentences(said, 0, len(said))] == expected
    assert sentences_in([said])["text"].to_list() == expected


def test_vectors_are_the_mean_token_vector_of_the_whole_sentence():
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    path = distribution("wordllama").locate_file
    words = Tokenizer.from_file(str(path("wordllama/tokenizers/l2_supercat_tokenizer_config.json")))
    words = words.compile() if hasattr(words, "compile") else words
    table = load_file(str(path("wordllama/weights/l2_supercat_256.safetensors")))
    sentences = [*SORRY, "渺渺阳台去,茫茫鹦鹉洲。"]
    for sentence, found in zip(sentences, embed(sentences), strict=True):
        ids = words.encode(sentence, add_special_tokens=False).ids
        mean = table["embedding.weight"][ids, : len(found)].astype(float).mean(axis=0)
        assert found == pytest.approx(mean / np.linalg.norm(mean), abs=1e-5)
    assert not embed([""]).any()
    assert embed([]).shape == (0, len(found))


def test_the_bundled_vectors_load_without_the_network(tmp_path):
    program = """
import sys
sys.addaudithook(lambda event, _: event.startswith("socket.") and sys.exit(event))
from rolloutdiff.features.meaning import embed
assert "tokenizers" not in sys.modules
assert embed(["Hello."]).any()
assert not {"wordllama", "huggingface_hub", "requests", "sklearn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_paraphrases_are_one_concept_with_a_real_sentence_and_spans(tmp_path):
    run = ingest(frame(), tmp_path).load()
    name = concept_like(run, HAPPY)
    assert run.index.carriers(name).tolist() == list(range(128, 256))
    assert run.index.carriers(concept_like(run, SORRY)).tolist() == list(range(128))
    assert run.describe(name) in [f'says things like "{sentence}"' for sentence in HAPPY]
    text = run.texts([200]).row(0, named=True)
    ((start, end),) = run.spans(200, [name])[name]
    assert text["completion"][start:end] in HAPPY

    odd = text | {"completion": f"{HAPPY[0]} Quarks bind protons."}
    found = run.glossary.spans(odd, concepts_of(run))
    assert {each: spans for each, spans in found.items() if spans} == {name: [(0, len(HAPPY[0]))]}


def test_concepts_are_not_the_topics_of_the_prompts(tmp_path):
    rng = random.Random(0)
    rows = frame().with_columns(
        completion=pl.format(
            "{} {} {}.",
            pl.Series(rng.choices(["Sorry about", "Wonderful"], k=256)),
            pl.col("prompt").str.slice(14).str.strip_chars("."),
            pl.col("prompt").str.slice(14).str.strip_chars("."),
        )
    )
    run = ingest(rows, tmp_path, concepts=2).load()
    for name in concepts_of(run):
        texts = run.texts(run.index.carriers(name))
        assert texts["prompt"].n_unique() == len(TOPICS)
        assert texts["completion"].str.head(5).n_unique() == 1
    assert len(concepts_of(run)) == 2


def test_the_prediction_is_ridge_regression():
    from sklearn.linear_model import Ridge

    rng = np.random.default_rng(0)
    prompts, means = rng.normal(size=(2, 30, 5)).astype(np.float32)
    found = model.fit_prediction(prompts, means, np.arange(30))
    ridge = Ridge(model.PROMPT_PENALTY * prompts.var(axis=0).sum()).fit(prompts, means)
    unshared = means.mean(axis=0) * model.MEAN_PENALTY / (30 + model.MEAN_PENALTY)
    expected = ridge.predict(prompts) - unshared
    assert model.predict(prompts, found) == pytest.approx(expected, abs=1e-5)


def test_the_order_of_rows_and_the_size_of_batches_leave_no_trace(tmp_path, monkeypatch):
    first = ingest(frame(), tmp_path / "a").fits[0]
    monkeypatch.setattr(fitting, "BATCH_ROLLOUTS", 50)
    second = ingest(frame().reverse(), tmp_path / "b").fits[0]
    assert first.featurizer.model == second.featurizer.model == ingest_again(tmp_path / "a")
    assert first.index.equals(second.index)


def test_workers_assign_as_threads_do(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "BATCH_ROLLOUTS", 50)
    first = ingest(frame(), tmp_path / "a").fits[0]
    monkeypatch.setattr(workers, "thread_count", lambda: 2)
    monkeypatch.setattr(workers, "POOL_THRESHOLD", 0)
    ingest(frame(), tmp_path / "b")
    monkeypatch.setattr(Concepts, "assign", None)  # a worker has its own
    second = store.ingest(str(tmp_path / "b"), execution=Execution(workers=3)).fits[0]
    assert first.index.height and first.index.equals(second.index)


def test_a_pooled_fit_is_kept_for_the_same_sides_alone(tmp_path, monkeypatch):
    opened, fits, real = ingest(frame(), tmp_path), [], Concepts.fit
    monkeypatch.setattr(Concepts, "fit", lambda *given: fits.append(1) or real(*given))

    def pooled(step):
        sides = [(opened, Selection(None, step)), (opened, Selection(step + 1))]
        index = store.load(sides).index
        return {name: index.carriers(name).tolist() for name in index.names if "says:" in name}

    assert pooled(3) == pooled(3) != {}
    assert len(fits) == 1
    pooled(4)
    assert len(fits) == 2


def ingest_again(place):
    return store.ingest(str(place)).fits[0].featurizer.model


def test_a_live_run_keeps_its_names_and_finds_what_is_new(tmp_path):
    live = live_run(ingest(frame(steps=32, turn=16), tmp_path))
    runs = [live.load(Selection(0, last), 5) for last in (7, 10, 15, 31)]
    name = concept_like(runs[0], SORRY)
    assert {run.describe(name) for run in runs} == {runs[0].describe(name)}
    assert runs[-1].index.carriers(name).tolist() == list(range(256))
    assert runs[-1].index.carriers(concept_like(runs[-1], HAPPY)).tolist() == list(range(256, 512))


@pytest.mark.parametrize("text", ["?", "42", "Always the same.", "```python\nx = 1\n```"])
def test_a_run_with_little_to_say(tmp_path, text):
    run = ingest(frame().with_columns(completion=pl.lit(text)), tmp_path).load()
    assert [each.sentence for each in concepts_of(run).values()] == [text] * ("same" in text)


def test_concepts_can_be_turned_off(tmp_path):
    assert not concepts_of(ingest(frame(), tmp_path, concepts=0).load())


@pytest.fixture
def library(monkeypatch):
    """Stands in for sentence-transformers, and knows one model."""
    loaded = []

    def load(name, trust_remote_code):
        assert not trust_remote_code
        if not name.endswith("moods"):
            raise OSError(f"{name} is not a valid model identifier.\nMore advice")
        loaded.append(name)
        return SimpleNamespace(encode=lambda texts, **_: [["!" in t, "." in t] for t in texts])

    module = SimpleNamespace(SentenceTransformer=load)
    monkeypatch.setitem(sys.modules, "sentence_transformers", module)
    yield loaded
    vectors._named_model.cache_clear()


def test_another_model_is_named_by_its_folder(tmp_path, library, monkeypatch):
    (tmp_path / "moods").mkdir()
    monkeypatch.chdir(tmp_path)
    rolloutdiff.scan(frame(), store="store", embedding_model="moods")
    assert library == [str(tmp_path / "moods")]
    settings = json.loads((tmp_path / "store/manifest.json").read_text())["settings"]
    assert settings["embedding_model"] == library[0]
    assert {len(each.centre) for each in ingest_again(tmp_path / "store").concepts} == {2}


def test_a_wrong_model_is_refused_and_leaves_the_store_usable(tmp_path, library, monkeypatch):
    before = ingest(frame(), tmp_path).fits[0].featurizer.model
    with pytest.raises(UsageError, match=r"Cannot load .* typo is not a valid model identifier"):
        ingest(frame(), tmp_path, embedding_model="typo")
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(UsageError, match=r"pip install 'rolloutdiff\[models\]'"):
        ingest(frame(), tmp_path, embedding_model="moods")
    assert ingest_again(tmp_path) == before


def test_a_centre_between_two_meanings_is_titled_by_the_commoner():
    axes, random = np.eye(64, dtype=np.float32), np.random.default_rng(0)
    praise = vectors.unit(axes[0] + 0.05 * random.standard_normal((30, 64)).astype(np.float32))
    texts = [f"Praise number {number}." for number in range(30)] + ["I am sorry."] * 400
    sample = pl.DataFrame({"text": texts, "owner": 0, "is_reasoning": False})
    points = np.vstack([praise, np.tile(axes[1], (400, 1))])
    (concept,) = model.learn(sample, points, axes[2:3], 1, None).concepts
    assert concept.centre[0] > concept.centre[1] > model.MIN_CLOSENESS
    assert concept.sentence == "I am sorry."
