import random
from collections import Counter

import pytest
from scipy.stats import chi2_contingency

from streamidx import Index, InputError


def oracle(chosen, rest):
    inside, outside = (
        Counter(word for text in texts for word in set(text.split())) for texts in (chosen, rest)
    )
    return {
        word: chi2_contingency(
            [[count, len(chosen) - count], [outside[word], len(rest) - outside[word]]],
            correction=False,
            lambda_="log-likelihood",
        ).statistic
        for word, count in inside.items()
        if count * len(rest) > outside[word] * len(chosen) and 2 * outside[word] <= len(rest)
    }


def test_scores_equal_scipys_g_test_after_any_changes(tiny_sizes, path):
    rng, words = random.Random(1), [f"w{number}" for number in range(40)]
    with Index(path, cache_mb=1) as index:
        for _ in range(6):
            index.add_many(
                {
                    "id": rng.randrange(500),
                    "text": " ".join(rng.choices(words, range(40, 0, -1), k=8)),
                    "metadata": {"n": rng.randrange(4), "title": rng.choice(words[20:])},
                }
                for _ in range(150)
            )
            index.delete(*rng.sample(range(500), 30))
        for query, where, is_chosen in [
            ("w3", None, lambda document: "w3" in document.text.split()),
            ("", {"n": {"$gt": 0}}, lambda document: document.metadata["n"] > 0),
            (
                "-w1",
                {"n": 2},
                lambda document: "w1" not in document.text.split() and document.metadata["n"] == 2,
            ),
        ]:
            documents = list(index.documents())
            expected = oracle(
                *([d.text for d in documents if is_chosen(d) is side] for side in (True, False))
            )
            found = index.trending(query, 1000, where=where)
            assert dict(found) == pytest.approx(expected, abs=1e-9)
            assert found == sorted(found, key=lambda pair: (-pair[1], pair[0]))
            assert index.trending(query, 3, where=where) == found[:3]


def test_a_burst_leads_and_common_words_do_not(index):
    index.add_many(
        {"text": f"{'the' * (number > 20)} price of w{number}", "label": "old"} for number in range(50)
    )
    index.add_many({"text": f"the the quake of w{number}", "label": "new"} for number in range(5))
    terms = [term for term, _ in index.trending(where={"_label": "new"})]
    assert terms == ["quake", "w0", "w1", "w2", "w3", "w4"]


def test_nothing_stands_out_of_no_documents_or_of_all(index):
    assert index.trending("dog") == []
    index.add_many(["dog", "cat"])
    assert index.trending() == index.trending("eel") == index.trending("dog", 0) == []
    with pytest.raises(InputError, match="k must be"):
        index.trending("dog", -1)
