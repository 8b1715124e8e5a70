import re
from pathlib import Path

import pytest

from rolloutdiff.errors import UsageError
from rolloutdiff.signatures.catalogue import describe, explain, markdown
from rolloutdiff.signatures.rules import BUILT_IN

MANUAL = Path(__file__).parents[2] / "docs" / "signatures.md"


def test_the_manual_is_current():
    catalogue = markdown([describe(signature) for signature in BUILT_IN])
    assert MANUAL.read_text().endswith(catalogue), "run python scripts/signature_docs.py"


@pytest.mark.parametrize("signature", BUILT_IN, ids=lambda signature: signature.id)
def test_each_is_explained_in_full(signature):
    info = describe(signature)
    assert all([info.needs, info.mechanism, info.rule, info.false_positives, info.remedies])
    assert all(item.meaning for item in info.settings)
    assert set(re.findall(r"`(\w+)`", info.rule)) <= {item.name for item in info.settings}


def test_an_id_is_found_in_any_case_and_a_wrong_one_gets_the_nearest():
    assert [info.id for info in explain("kl-blowup")] == ["KL_BLOWUP"]
    with pytest.raises(UsageError, match="Did you mean 'PLATEAU'"):
        explain("plato")
