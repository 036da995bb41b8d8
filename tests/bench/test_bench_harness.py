import sys

import pytest

from bench import ROOT
from bench.harness import corpora, report, results
from bench.harness.discovery import discover
from bench.harness.oracle import Oracle, tokens
from bench.harness.processes import measured
from bench.harness.timing import SelfTimed, race
from bench.harness.trial import Row, Trial, WrongAnswer
from streamidx import Analyzer, Hit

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


def test_a_slow_rival_shortens_the_race_for_all():
    seen = {"slow": [], "fast": []}

    def rival(name, seconds):
        return SelfTimed(lambda inputs: seen[name].extend(inputs) or [seconds] * len(inputs))

    seconds = race({"slow": rival("slow", 1), "fast": rival("fast", 0.001)}, range(600), limit=10)
    assert seconds == {"slow": 1, "fast": 0.001}
    slow, fast = ([n for n in inputs if n % 6] for inputs in seen.values())
    assert slow == fast and len(slow) == 10


def test_stalls_that_the_median_hides_show_in_the_p99(tmp_path):
    stalling = SelfTimed(lambda inputs: [0.5 if n % 6 == 1 and n < 60 else 0.001 for n in inputs])
    steady = SelfTimed(lambda inputs: [0.002] * len(inputs))
    trial = Trial("small", tmp_path, None)
    trial.compare("Top 10", race({"ours": stalling, "peer": steady}, range(600)))
    assert trial.rows[0].cells()[2:] == ("1 ms", "peer: 2 ms", "2x", "", "", "500 ms / 2 ms")


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks need Linux")
def test_a_commands_peak_memory_is_its_own():
    held_by_the_suite = b"x" * 100_000_000
    lean, heavy = (measured(sys.executable, "-S", "-c", f"print(len(b'x' * {n}))") for n in (1, 50_000_000))
    assert lean.memory < 50_000_000 < heavy.memory < len(held_by_the_suite)
    assert heavy.output == "50000000\n"


@pytest.mark.parametrize("text", ["A b_c, don't: 2.4 a.m. _x_ Vitamin A", "C++ and c# or g++", "Café 北京"])
def test_the_oracle_has_the_standard_analyzers_words(text):
    assert tokens(text) == Analyzer()(text)


def test_phrases_skip_no_word_and_no_punctuation():
    assert corpora.phrases(["Red fox, a blue hen sings x-ray songs"], 3, 1) == ["blue hen sings"]


def test_queries_are_distinct_runs_of_words():
    assert sorted(corpora.queries(TEXTS, 3, 3)) == ["fox jumps high", "red fox jumps", "red red hen"]


def test_every_module_among_the_suites_can_be_run():
    for name in discover():
        assert "\ndef run(trial" in (ROOT / "bench" / "suites" / f"{name}.py").read_text("utf-8")
    assert {*report.LEADING, *(suite for _, suite, _, _ in report.CHARTED)} <= set(discover())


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
