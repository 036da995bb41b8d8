import math
import random

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, ndcg_score

from streamidx import Hit, Index, InputError
from streamidx.query.evaluate import evaluate_retrieval


class Rankings:
    """Answers the query "3 1" with documents 3 and 1."""

    def search_many(self, queries, k, **options):
        return [[Hit(id, 1.0) for id in query.split()[:k]] for query in queries]


def test_the_measures_are_scikit_learns():
    rng = random.Random(0)
    orders = [rng.sample(range(30), 30) for _ in range(20)]
    grades = np.array([[2] + [rng.choice([0, 0, 0, 1, 3]) for _ in range(29)] for _ in orders])
    queries = {n: " ".join(map(str, order)) for n, order in enumerate(orders)}
    quality = evaluate_retrieval(
        Rankings(), queries, {n: dict(enumerate(row)) for n, row in enumerate(grades)}
    )
    scores = -np.argsort(orders)
    assert quality.ndcg == pytest.approx(ndcg_score(grades, scores, k=10))
    assert quality.map == pytest.approx(average_precision_score(grades > 0, scores, average="samples"))
    assert (quality.recall, quality.queries) == (1, 20)


def test_k_cuts_map_and_recall_but_not_ndcg():
    quality = evaluate_retrieval(Rankings(), {"q": "x a b"}, {"q": {"a": 1, "b": 1, "x": -1}}, k=2)
    assert (quality.map, quality.recall) == (0.25, 0.5)
    assert quality.ndcg == pytest.approx((1 / math.log2(3) + 1 / 2) / (1 + 1 / math.log2(3)))


def test_a_query_without_hits_counts_and_one_without_answers_does_not():
    queries = {"found": "a", "missed": "", "unjudged": "a", "hopeless": "a"}
    judgements = {"found": {"a": 1}, "missed": {"a": 1}, "hopeless": {"a": 0}}
    quality = evaluate_retrieval(Rankings(), queries, judgements)
    assert (quality.ndcg, quality.map, quality.recall, quality.queries) == (0.5, 0.5, 0.5, 2)


def test_search_options_are_passed_on():
    with Index(":memory:") as index:
        index.add_many([{"id": 1, "text": "red"}, {"id": 2, "text": "red fox"}])
        assert evaluate_retrieval(index, {7: "red"}, {"7": {2: 1}}).map == 0.5
        assert evaluate_retrieval(index, {7: "red"}, {"7": {2: 1}}, require="fox").map == 1


@pytest.mark.parametrize("judgements", [{}, {"other": {"a": 1}}, {"q": ["a"]}, {"q": {"a": math.nan}}, ["q"]])
def test_unusable_judgements_are_refused(judgements):
    with pytest.raises(InputError, match="judgements"):
        evaluate_retrieval(Rankings(), {"q": "a"}, judgements)
