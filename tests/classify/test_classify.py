import math
import pickle
from collections import Counter

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support
from sklearn.naive_bayes import ComplementNB, MultinomialNB
from sklearn.preprocessing import normalize

from streamidx import Document, Index, InputError, NotFoundError, Weighting, kernels
from streamidx.classify import methods
from streamidx.query.classifiers import Comparison
from streamidx.records import METHODS
from tests.class_oracle import Spread, churn, fit
from tests.oracle import ranked, zipf_texts

COUNTS = Weighting(idf="none", norm=None)
WEIGHTINGS = [
    None,
    Weighting(),
    Weighting(tf="relative", idf="classic", norm=None),
    Weighting(tf="log", idf="di", min_df=2),
    Weighting(tf="binary", idf="igm", norm="l1", max_df=0.4),
]
MAIL = [
    ("win a free prize now", "spam"),
    ("free prize waiting, claim now", "spam"),
    ("lunch at noon today", "ham"),
    ("are you free for lunch", "ham"),
    ("see you at noon", "ham"),
]


@pytest.fixture
def index():
    with Index(":memory:") as index:
        yield index


@pytest.fixture
def mail(index):
    index.add_many(Document(str(n), text, label=label) for n, (text, label) in enumerate(MAIL))
    return index


def labelled(live):
    return {id: pair for id, pair in live.items() if pair[1] is not None}


def bayes(model, live, weighting, queries, unit=False):
    fitted = fit(labelled(live), weighting or COUNTS)
    model.fit(fitted.X, [label for _, label in labelled(live).values()])
    return model.predict_proba(normalize(fitted.transform(queries)) if unit else fitted.transform(queries))


def centroid(live, weighting, queries):
    fitted, labels = fit(labelled(live), weighting), np.array([label for _, label in labelled(live).values()])
    means = np.array([fitted.X.toarray()[labels == label].mean(axis=0) for label in np.unique(labels)])
    return normalize(fitted.transform(queries)) @ normalize(means).T


def votes(live, weighting, queries):
    fitted, labels = fit(live, weighting), sorted({label for _, label in labelled(live).values()})
    totals = np.zeros((len(queries), len(labels)))
    for row, query in zip(totals, queries, strict=True):
        for id, cosine in [pair for pair in ranked(fitted.scores(query)) if pair[0] in labelled(live)][:15]:
            row[labels.index(live[id][1])] += cosine**3
    return normalize(totals, "l1")


def expected(method, live, weighting, queries):
    if method in ("naive_bayes", "complement"):
        return bayes(
            {"naive_bayes": MultinomialNB, "complement": ComplementNB}[method](), live, weighting, queries
        )
    if method == "blend":
        weighting = weighting or Weighting(tf="log", idf="di")
        known = [set(query.split()) & set(fit(labelled(live), COUNTS).terms) for query in queries]
        seen = fit(live, weighting).transform([" ".join(terms) for terms in known]).toarray() != 0
        say = np.clip(4 * seen.sum(axis=1) / [len(terms) or 1 for terms in known] - 1, 0, 1)
        scores = votes(live, weighting, queries) * say[:, np.newaxis]
        scores += bayes(MultinomialNB(alpha=0.1, fit_prior=False), live, None, queries, unit=True)
        scores = normalize(scores, "l1") * [[bool(terms)] for terms in known]
    else:
        scores = {"knn": votes, "centroid": centroid}[method](live, weighting or Weighting(), queries)
    sizes = np.unique([label for _, label in labelled(live).values()], return_counts=True)[1]
    scores[~scores.any(axis=1)] = sizes / sizes.sum()
    return scores


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("mode", "seed"), [("compiled", 3), ("interpreted", 4)])
def test_scores_equal_a_refit_after_every_add_relabel_and_delete(index, monkeypatch, method, mode, seed):
    monkeypatch.setattr(kernels, "mode", mode)
    monkeypatch.setattr(methods, "_MOST_TEXTS", 3)
    for live, queries in churn(index, seed, 4):
        sizes = dict(sorted(Counter(label for _, label in labelled(live).values()).items()))
        assert list(index.labels().items()) == list(sizes.items())
        for weighting in WEIGHTINGS:
            results = index.classify_many(queries, method=method, weighting=weighting)
            for result, scores in zip(results, expected(method, live, weighting, queries), strict=True):
                assert result.scores == pytest.approx(dict(zip(sizes, scores, strict=True)), abs=1e-9)
                assert result.label == next(iter(result.scores)) == max(sizes, key=result.scores.get)


@pytest.mark.parametrize("method", ["blend", "complement", "knn", "centroid"])
def test_the_terms_add_up_to_the_lead(index, method):
    for _, queries in churn(index, 5, 3):
        for result in index.classify_many(queries, method=method):
            best, second = list(result.scores.values())[:2]
            if not result.guessed:
                assert sum(part for _, part in result.terms) == pytest.approx(best - second, abs=1e-9)


def test_naive_bayes_splits_its_lead_as_the_log_odds_split(mail):
    result = mail.classify("free prize prize lunch unheard", method="naive_bayes")
    fitted = fit(dict(enumerate(MAIL)), COUNTS)
    ham, spam = MultinomialNB().fit(fitted.X, [label for _, label in MAIL]).feature_log_prob_
    odds = dict(zip(fitted.terms, spam - ham, strict=True))
    parts = {"prize": 2 * odds["prize"], "free": odds["free"], "lunch": odds["lunch"]}
    scale = (result.scores["spam"] - result.scores["ham"]) / (sum(parts.values()) + math.log(2 / 3))
    assert result.terms == [(term, pytest.approx(part * scale)) for term, part in parts.items()]


def test_a_neighbours_vote_is_split_as_explain_splits_its_cosine(index):
    index.add("red red fox den", id="near", label="a")
    index.add("owl fox", label=None)
    index.add("owl", label="b")
    explained = index.explain("red fox fox", "near")
    parts = {share.term: share.contribution / explained.score for share in explained.terms}
    assert dict(index.classify("red fox fox", method="knn").terms) == pytest.approx(parts)


@pytest.mark.parametrize("method", METHODS)
def test_a_result_describes_the_moment_of_the_call(mail, method):
    read_now, read_later = (mail.classify("free prize at noon", method=method) for _ in range(2))
    copy = pickle.loads(pickle.dumps(read_now))
    mail.delete("0", "1")
    mail.add_many(Document(text=f"prize noon new{n}", label="ads") for n in range(200))
    assert mail.classify("free prize at noon", method=method) != copy
    mail.close()
    assert copy.terms
    assert read_later == copy


@pytest.mark.parametrize("method", METHODS)
def test_no_labels_then_one_class_then_a_class_that_empties(index, method):
    nothing = {"label": None, "scores": {}, "terms": [], "guessed": True}
    assert index.classify("red", method=method).to_dict() == nothing
    index.add("red fox", id=1)
    assert index.classify("red", method=method).to_dict() == nothing
    index.add("red", id=1, label="a")
    only = {"label": "a", "scores": {"a": 1}, "terms": [], "guessed": False}
    assert index.classify("red", method=method).to_dict() == only
    index.add("owl", id=2, label="b")
    assert index.classify("owl", method=method).label == "b"
    index.delete(2)
    assert index.classify("red owl", method=method).to_dict() == only
    index.add("red", id=1)
    assert index.classify("red", method=method).to_dict() == nothing
    assert index.labels() == {}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("text", ["", "unheard of", "unlabelled"])
def test_a_text_with_no_known_term_is_marked_as_a_guess(mail, method, text):
    mail.add("unlabelled")
    result = mail.classify(text, method=method)
    assert (result.label, result.guessed, result.terms) == ("ham", True, [])
    ham = 0.5 if method == "complement" else 0.6
    assert result.scores == pytest.approx({"ham": ham, "spam": 1 - ham})


@pytest.mark.parametrize("method", METHODS)
def test_labelled_documents_may_all_be_empty(index, method):
    index.add_many([Document(text="", label=label) for label in "baa"])
    result = index.classify("red", method=method)
    assert (result.label, result.guessed) == ("a", True)
    assert sum(result.scores.values()) == pytest.approx(1)
    assert index.class_terms("a") == index.class_terms("a", scheme="ctfidf") == []


def test_with_few_examples_a_shared_stop_word_does_not_decide(index):
    sport, money = ["the team won", "the striker scored"], ["shares fell on monday", "banks raised rates"]
    index.add_many(Document(text=text, label="sport" if text in sport else "money") for text in sport + money)
    assert index.classify("the shares fell", method="knn", weighting=Weighting(idf="di")).label == "sport"
    assert index.classify("the shares fell").label == "money"


def test_features_outlive_an_unlabelled_document_with_new_terms(mail):
    before = mail.classify("free prize novel", method="naive_bayes", weighting=Weighting())
    mail.add(" ".join(["novel", "prize", *(f"new{n}" for n in range(100))]))
    assert mail.classify("free prize novel", method="naive_bayes", weighting=Weighting()) == before


def test_large_counts_and_long_texts(index):
    live = {"1": ("red " * 70_000 + "fox", "a"), "2": ("owl " * 300 + "red", "b")}
    index.add_many(Document(id, text, label=label) for id, (text, label) in live.items())
    queries = ["red owl", "owl " * 5000]
    scores = [[r.scores["a"], r.scores["b"]] for r in index.classify_many(queries, method="naive_bayes")]
    assert scores == pytest.approx(bayes(MultinomialNB(), live, None, queries), abs=1e-9)


def test_another_handles_commit_is_seen_without_stored_text(tmp_path):
    with (
        Index(tmp_path / "x.db", store_text=False) as writer,
        Index(tmp_path / "x.db", readonly=True) as index,
    ):
        writer.add_many(Document(str(n), text, label=label) for n, (text, label) in enumerate(MAIL))
        assert index.classify("see you").label == "ham"
        writer.add(MAIL[4][0], id=4, label=7)
        writer.compact()
        assert index.classify("see you").label == "7"
        assert index.class_terms(7, 1)[0][0] == "see"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda index: index.classify("x", method="svm"), "unknown method 'svm'.*'naive_bayes'"),
        (lambda index: index.classify("x", method=["knn"]), "unknown method"),
        (lambda index: index.classify(None), "must be a string"),
        (lambda index: index.classify_many("one text"), "must be a list"),
        (lambda index: index.classify("x", weighting="di"), "must be a Weighting"),
        (lambda index: index.class_terms("ham", scheme="chi2"), "unknown scheme"),
        (lambda index: index.class_terms("ham", -1), "whole number"),
        (lambda index: index.class_terms(None), "label"),
    ],
)
def test_bad_arguments(mail, call, message):
    with pytest.raises(InputError, match=message):
        call(mail)


def test_naive_bayes_refuses_negative_weights_as_scikit_learn_does(index):
    index.add_many([Document(text="the fox", label="a"), Document(text="the owl", label="b")])
    with pytest.raises(InputError, match="negative"):
        index.classify("fox", method="complement", weighting=Weighting(idf="textbook"))


def test_only_alpha_marks_its_class(index):
    texts = {"a": ["alpha " * 2 + "beta " * 8, "alpha alpha", "alpha alpha", "gamma " * 6, "filler"]}
    texts["b"] = texts["c"] = ["beta " * 8] + ["filler"] * 4
    index.add_many(Document(text=text, label=label) for label in texts for text in texts[label])
    flawed = {"beta": 3.818071, "gamma": 3.695330, "alpha": 2.863553}
    assert index.class_terms("a", 3, scheme="tfidf") == [(t, pytest.approx(w)) for t, w in flawed.items()]
    assert index.class_terms("a") == [("alpha", pytest.approx(1.694513))]
    assert index.class_terms("a", 0) == []
    with pytest.raises(NotFoundError, match=r"label 'A' .*'a', 'b', 'c'"):
        index.class_terms("A")


def test_class_terms_follow_their_formulas(index):
    for live, _ in churn(index, 6, 4):
        spread, fitted = Spread(live.values()), fit(live, Weighting())
        merged = {label: sum(documents, Counter()) for label, documents in spread.classes.items()}
        in_all = sum(merged.values(), Counter())
        for label, counts in merged.items():
            tfidf = {t: spread.rates(t)[label] * fitted.idf[fitted.terms.index(t)] for t in counts}
            average = in_all.total() // len(merged)
            schemes = {
                "tfidf": tfidf,
                "di": {t: w * spread.between(t) * (1 - spread.within(t, label)) for t, w in tfidf.items()},
                "ctfidf": {
                    t: n / counts.total() * math.log(1 + average / in_all[t]) for t, n in counts.items()
                },
            }
            for scheme, weights in schemes.items():
                found = index.class_terms(label, 1000, scheme=scheme)
                assert dict(found) == pytest.approx({t: w for t, w in weights.items() if w}, abs=1e-9)
                assert found == sorted(found, key=lambda pair: (-pair[1], pair[0]))
                assert index.class_terms(label, 4, scheme=scheme) == found[:4]


def test_quality_figures_equal_scikit_learns(index):
    rng = np.random.default_rng(0)
    texts, truth = zipf_texts(rng, 200), rng.choice(list("abd"), 100).tolist()
    index.add_many(Document(text=text, label="abc"[n % 3]) for n, text in enumerate(texts[:100]))
    comparison = Comparison(["knn"], None)
    comparison.test(
        index, [Document(text=t, label=label) for t, label in zip(texts[100:], truth, strict=True)]
    )
    figures = comparison.confusions["knn"].to_dict()
    given = [result.label for result in index.classify_many(texts[100:], method="knn")]
    assert figures["accuracy"] == pytest.approx(accuracy_score(truth, given))
    assert figures["macro_f1"] == pytest.approx(f1_score(truth, given, average="macro"))
    columns = [
        [row[name] for row in figures["labels"].values()]
        for name in ("precision", "recall", "f1", "documents")
    ]
    assert columns == pytest.approx(
        np.array(precision_recall_fscore_support(truth, given, average=None, zero_division=0))
    )


def test_cross_validation_hides_each_document_and_its_copies(index):
    unique = [Document(f"{n}{copy}", f"word{n}", label="ab"[n % 2]) for n in range(20) for copy in "xy"]
    comparison = Comparison(["blend"], None)
    index.add_many(unique)
    comparison.cross_validate(index)
    assert comparison.confusions["blend"].guessed == comparison.confusions["blend"].counts.total() == 40
