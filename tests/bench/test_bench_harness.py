import pytest

from bench import corpora, report, results
from bench.oracle import Oracle
from bench.suites import discover
from bench.timing import race
from bench.trial import Row, Trial, WrongAnswer
from streamidx import Hit

TEXTS = ["red fox", "red red hen", "blue hen", "red fox jumps high"]


def true_hits(oracle, query):
    hits = [Hit(str(row), score) for row, score in enumerate(oracle.scores(query)) if score]
    return sorted(hits, key=lambda hit: -hit.score)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda hits: hits[:-1],
        lambda hits: hits[::-1],
        lambda hits: [Hit("2", hits[0].score), *hits[1:]],
        lambda hits: [Hit(hits[0].id, hits[0].score + 1e-8), *hits[1:]],
        lambda hits: [Hit(hits[0].id, float("nan")), *hits[1:]],
    ],
)
def test_a_wrong_answer_fails(spoil):
    oracle = Oracle(TEXTS)
    hits = true_hits(oracle, "red fox")
    oracle.check("red fox", hits)
    with pytest.raises(WrongAnswer):
        oracle.check("red fox", spoil(hits))


def test_no_rival_sees_an_input_twice():
    first, second = [], []
    race({"first": first.append, "second": second.append}, range(60), limit=float("inf"))
    assert sorted(first) == sorted(second) == list(range(60))


def test_queries_are_distinct_runs_of_words():
    assert sorted(corpora.queries(TEXTS, 3, 3)) == ["fox jumps high", "red fox jumps", "red red hen"]


def test_a_loss_has_a_ratio_under_one():
    assert Row("time", "", 4, theirs=2, target=1).ratio == 0.5
    assert Row("rate", "", 2, theirs=4, target=1, higher_is_better=True).met is False


def test_the_report_rewrites_only_between_its_markers(tmp_path, monkeypatch):
    page = tmp_path / "benchmarks.md"
    page.write_text("before\n<!-- results -->\nstale\n<!-- /results -->\nafter\n")
    monkeypatch.setattr(report, "PAGE", page)
    monkeypatch.setattr(results, "FOLDER", tmp_path)
    trial = Trial("gcide", tmp_path, None)
    trial.compare("Top 10", {"ours": 0.002, "slow": 0.009, "fast": 0.003}, target=2)
    results.save("search", trial)

    report.write(discover())

    text = page.read_text()
    assert "| Top 10 | gcide | 2 ms | slow: 9 ms; fast: 3 ms | 1.5x | 2x | **missed** |" in text
    assert text.startswith("before\n") and text.endswith("after\n") and "stale" not in text
