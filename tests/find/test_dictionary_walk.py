import random

import numpy as np
import pytest

from streamidx.analysis.accents import unaccented
from streamidx.segments.dictionary_walk import walk
from tests.find.brute_force import distance


@pytest.mark.parametrize("letters", ["abcd", "aeéæøb1", "ae\u05e9\u05c1еёжᚠꙮ𐐨"])
def test_walks_equal_a_scan_of_the_live_words(index, tiny_sizes, letters):
    rng = random.Random(letters)

    def word():
        return "".join(rng.choices(letters, k=rng.randint(1, 6)))

    for id in range(12):
        index.add(" ".join(word() for _ in range(30)), id=id, metadata={"title": word()})
    index.delete(3, 7)
    live = index.matrix().terms
    with index.readers.open() as reader:
        for _ in range(40):
            typed = unaccented(rng.choice(live) + rng.choice(["", letters[0]]))
            for options, suits in [
                ({}, lambda term, typed=typed: unaccented(term) == typed),
                ({"edits": 1}, lambda term, typed=typed: distance(unaccented(term), typed) <= 1),
                ({"edits": 2}, lambda term, typed=typed: distance(unaccented(term), typed) <= 2),
                ({"is_prefix": True}, lambda term, typed=typed: unaccented(term).startswith(typed)),
                ({"is_prefix": True, "any_accents": False}, lambda term, typed=typed: term.startswith(typed)),
            ]:
                found = walk(reader, [typed], **options)
                terms = reader.terms(np.array(found.ids))
                assert sorted(terms) == list(filter(suits, live)), (typed, options)
                if "edits" in options:
                    assert found.edits.tolist() == [distance(unaccented(term), typed) for term in terms]
