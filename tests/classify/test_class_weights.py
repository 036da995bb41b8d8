import tracemalloc

import pytest

from streamidx import Document, Index, Weighting, kernels
from streamidx.search import class_sums
from tests.class_oracle import Spread, churn, fit
from tests.oracle import assert_top

DI, IGM = Weighting(idf="di"), Weighting(idf="igm")
WEIGHTINGS = [DI, Weighting(tf="log", idf="igm", norm="l1"), Weighting(idf="di", min_df=2, max_df=0.5)]


def filled(classes, **settings):
    index = Index(":memory:", **settings)
    index.add_many(Document(text=text, label=label) for label, texts in classes.items() for text in texts)
    return index


@pytest.mark.parametrize(("mode", "seed"), [("compiled", 0), ("compiled", 1), ("interpreted", 2)])
def test_weights_and_searches_follow_every_commit(tiny_sizes, monkeypatch, mode, seed):
    monkeypatch.setattr(kernels, "mode", mode)
    monkeypatch.setattr(class_sums, "_BYTES_AT_ONCE", 40)
    with Index(":memory:") as index:
        for live, queries in churn(index, seed, 12):
            for weighting in WEIGHTINGS:
                truth, matrix = fit(live, weighting), index.matrix(weighting=weighting)
                assert (matrix.ids, matrix.terms) == (truth.ids, truth.terms)
                assert abs(matrix.X - truth.X).max() < 1e-9
                assert matrix.X.nnz == truth.X.count_nonzero()
                for query in queries:
                    assert_top(index.search(query, 5, weighting=weighting), truth.scores(query), 5)


def test_an_unlabelled_document_moves_the_idf_and_brings_terms_of_no_class():
    with filled({"a": ["red fox", "red den"], "b": ["owl"]}) as index:
        before = index.idf("red", weighting=DI), index.idf("red", weighting=IGM)
        index.add("stranger")
        assert index.idf("red", weighting=DI) == pytest.approx(index.idf("red"))
        assert index.idf("red", weighting=DI) > before[0]
        assert index.idf("red", weighting=IGM) == before[1] == 8
        assert (index.idf("stranger", weighting=DI), index.idf("stranger", weighting=IGM)) == (0, 1)


@pytest.mark.parametrize("sizes", [(3, 3, 3), (7, 21, 49), (10, 30, 70, 110, 130)])
def test_a_term_that_all_classes_use_alike_weighs_exactly_nothing(sizes):
    unit = sizes[0]
    texts = {str(n): (["even"] * 2 + ["other"] * (unit - 2)) * (size // unit) for n, size in enumerate(sizes)}
    with filled(texts) as index:
        assert index.idf("even", weighting=DI) == 0
        assert index.search("even", weighting=DI) == []


@pytest.mark.parametrize("count", [1, 3, 49, 300])
def test_within_is_exact_at_both_ends(count):
    with filled({"a": ["even " * count] * 48 + ["even lone " * count], "b": ["other"]}) as index:
        assert index.idf("lone", weighting=DI) == 0
        assert index.idf("even", weighting=DI) == index.idf("even")


def test_a_tie_between_classes_goes_to_the_first_label_in_sorted_order():
    even, bunched = ["tie", "tie"], ["tie tie", "other"]
    with filled({"z": even, "a": bunched, "m": ["other"]}) as index:
        assert index.idf("tie", weighting=DI) == 0
    with filled({"z": bunched, "a": even, "m": ["other"]}) as index:
        assert index.idf("tie", weighting=DI) == pytest.approx(index.idf("tie") / 2)


def test_without_labels_di_finds_nothing_and_igm_is_plain_tf():
    with filled({None: ["red fox", "red"]}) as index:
        assert index.search("red", weighting=DI) == []
        assert index.search("red", weighting=IGM) == index.search("red", weighting=Weighting(idf="none"))


def test_the_saved_weighting_may_be_class_aware_and_serves_every_call(tmp_path):
    documents = {"1": ("red fox the", "a"), "2": ("red fox den the", "a"), "3": ("owl the", "b")}
    with Index(tmp_path / "x.db", weighting=DI) as writer, Index(tmp_path / "x.db") as index:
        assert index.search("red") == []
        writer.add_many(Document(id, text, label=label) for id, (text, label) in documents.items())
        truth = fit(documents, DI)
        assert index.weighting == DI
        assert_top(index.search("red owl"), truth.scores("red owl"), 10)
        assert index.explain("red owl", "2").score == pytest.approx(truth.scores("red owl")["2"])
        assert index.vector("2") == pytest.approx({"fox": 0.5**0.5, "red": 0.5**0.5})
        assert index.keywords(text="the owl") == [("owl", 1)]
        assert abs(index.transform(["fox owl"]) - truth.transform(["fox owl"])).max() < 1e-9
        assert [(hit.id, hit.score) for hit in index.similar("1")] == [("2", 1)]
        assert index.duplicates(1.0) == [("1", "2", pytest.approx(1))]


def test_a_term_in_many_classes():
    texts = {f"c{n}": ["wide"] * (n * 7 % 5) + ["wide wide", "other"] * (1 + n % 3) for n in range(150)}
    spread = Spread((text, label) for label in texts for text in texts[label])
    with filled(texts) as index:
        assert index.idf("wide", weighting=IGM) == pytest.approx(spread.igm("wide"), abs=1e-12)
        assert index.idf("wide", weighting=DI) == pytest.approx(
            index.idf("wide") * spread.di("wide"), abs=1e-12
        )


def test_thousands_of_labels_take_no_table_of_labels_by_terms(monkeypatch):
    monkeypatch.setattr(kernels, "mode", "compiled")

    texts = {f"c{n}": [f"the a{n} b{n} c{n} d{n}"] for n in range(5000)}

    def classify(index):
        return {
            index.classify("the a7", method=method).label for method in ("blend", "complement", "centroid")
        }

    with filled(texts) as loading_kernels, filled(texts) as index:
        classify(loading_kernels)
        tracemalloc.start()
        labels, peak = classify(index), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert labels == {"c7"}
    # One byte for each label and term would be 100 MB.
    assert peak < 20e6


def test_class_terms_take_the_idf_and_limits_of_a_weighting():
    with filled({"a": ["red fox", "red red den"], "b": ["owl"]}) as index:
        plain = Weighting(idf="none", min_df=2)
        assert index.class_terms("a", scheme="tfidf", weighting=plain) == [("red", 1.5)]


def test_terms_that_take_the_ids_of_an_old_title_are_not_counted_for_its_document(index):
    index.add("apple", id="1", label="ham", metadata={"title": "old words"})
    index.add_many([Document(text="apple pie", label="ham"), Document(text="pear", label="spam")])
    index.classify("apple")
    index.update("1", metadata={"title": None})
    index.compact()
    index.add("kiwi lime", label="spam")
    for change in (lambda: None, lambda: index.delete("1")):
        change()
        with Index(index.path) as fresh:
            for method in ("blend", "centroid"):
                expected = fresh.classify("kiwi lime apple", method=method).scores
                assert index.classify("kiwi lime apple", method=method).scores == pytest.approx(expected)
        assert index.idf("kiwi", weighting=IGM) == 8


def test_replacing_a_large_labelled_document_keeps_few_of_its_old_rows(index):
    for turn in range(40):
        index.add("red fox " * 100_000 + str(turn), id="large", label="a")
        with index.readers.open() as reader:
            assert len(class_sums.class_sums(reader).copies.data) < 4 << 20
