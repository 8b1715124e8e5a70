import re

import pytest

from rolloutdiff.errors import UsageError
from rolloutdiff.signatures.catalogue import describe, explain
from rolloutdiff.signatures.rules import BUILT_IN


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
