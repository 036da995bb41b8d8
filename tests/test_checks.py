"""Every call that takes a whole number holds it to the same rule."""

import numpy as np
import pytest

from streamidx import Analyzer, Index, InputError

CALLS = {
    "k": lambda index, value: index.search("dog", value),
    "offset": lambda index, value: index.search("dog", offset=value),
    "threads": lambda index, value: index.search_many(["dog"], threads=value),
    "batch_size": lambda index, value: index.add_many(["dog"], batch_size=value),
    "keep_last": lambda index, value: index.expire(keep_last=value),
    "min_length": lambda index, value: Analyzer(min_length=value),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_whole_number_may_be_numpys_and_never_a_boolean(name):
    with Index(":memory:") as index:
        index.add("dog")
        CALLS[name](index, np.int64(2))
        for bad in (True, -1, 2.0, "2"):
            with pytest.raises(InputError, match=f"{name} must be a whole number"):
                CALLS[name](index, bad)
