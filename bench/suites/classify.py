"""Classification.

Macro-F1 is on each set's test rows, which are never indexed, with all of streamidx's defaults. scikit-learn's
models are at their defaults on `TfidfVectorizer()`, with characters and character pairs for Chinese.
The timings use 100,000 GCIDE entries, labelled by their place in the dictionary with one of ten labels.
"""

import statistics
from functools import partial

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.naive_bayes import ComplementNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from bench.harness import labelled
from bench.harness.labelled import SETS, Labelled
from bench.harness.timing import best_of, race
from bench.harness.trial import Trial, check
from streamidx import Document, Index

CORPORA = ("labelled", "gcide")

DOCUMENTS = 100_000
LABELS = 10
STEPS = 300
BATCH = 20_000


def run(trial: Trial) -> None:
    (_quality if trial.corpus == "labelled" else _speed)(trial)


def _quality(trial: Trial) -> None:
    record = partial(trial.record, unit="", target=1, higher_is_better=True)
    ours, svm = [], []
    for name, title in SETS.items():
        train, test = labelled.load(trial, name, "train"), labelled.load(trial, name, "test")
        score = partial(f1_score, test.labels, average="macro")
        with Index(":memory:") as index:
            _fill(index, train)
            ours.append(score([result.label for result in index.classify_many(test.texts)]))
        characters = {"analyzer": "char", "ngram_range": (1, 2)} if name == "thucnews-titles" else {}
        vectorizer = TfidfVectorizer(**characters)
        known, unknown = vectorizer.fit_transform(train.texts), vectorizer.transform(test.texts)
        theirs = {
            type(model).__name__: score(model.fit(known, train.labels).predict(unknown))
            for model in (MultinomialNB(), ComplementNB(), LinearSVC(random_state=0))
        }
        svm.append(theirs.pop("LinearSVC"))
        best = max(theirs, key=theirs.__getitem__)
        record(f"Macro-F1, {title}", ours[-1], peer=best, theirs=theirs[best])
        record(f"Macro-F1, {title}", ours[-1], peer="LinearSVC", theirs=svm[-1], target=None)
    record(
        "Macro-F1, mean of the three", statistics.mean(ours), peer="LinearSVC", theirs=statistics.mean(svm)
    )


def _speed(trial: Trial) -> None:
    order = np.random.default_rng(0).permutation(len(trial.texts)).tolist()
    texts, labels = [trial.texts[i] for i in order], [f"part {i * LABELS // len(order)}" for i in order]
    known, unseen = Labelled(texts[:DOCUMENTS], labels[:DOCUMENTS]), texts[-BATCH:]
    arrivals = list(zip(texts[DOCUMENTS:], labels[DOCUMENTS:], unseen, strict=False))

    def refit() -> None:
        make_pipeline(TfidfVectorizer(), MultinomialNB()).fit(*known).predict(unseen[:1])

    with Index(trial.scratch / "labelled.db", analyzer="sklearn") as index:
        _fill(index, known)

        def step(method: str, arrival: tuple[str, str, str]) -> None:
            index.add(arrival[0], label=arrival[1])
            index.classify(arrival[2], method=method)

        refitting = best_of(2, {"refit": refit})["refit"]
        for number, (method, target) in enumerate({"blend": 100, "naive_bayes": 1000}.items()):
            steps = arrivals[number * STEPS : (number + 1) * STEPS]
            seconds = race({"ours": partial(step, method)}, steps, limit=10)["ours"]
            work = f"One durable labelled add, then `classify` by `{method}`"
            trial.record(work, seconds, peer="scikit-learn, refitted", theirs=refitting, target=target)

        live = Labelled(
            *zip(*((document.text, document.label) for document in index.documents()), strict=True)
        )
        check(len(live.texts) > DOCUMENTS, "documents went missing")
        model = make_pipeline(CountVectorizer(), MultinomialNB()).fit(*live)
        results = index.classify_many(unseen, method="naive_bayes")
        scores = [[result.scores[label] for label in model.classes_] for result in results]
        check(np.abs(model.predict_proba(unseen) - scores).max() < 1e-9, "scores differ from scikit-learn's")
        rivals = {
            "ours": lambda: [result.label for result in index.classify_many(unseen, method="naive_bayes")],
            "scikit-learn": lambda: model.predict(unseen),
        }
        trial.compare(f"`classify_many` by `naive_bayes`, {BATCH:,} texts", best_of(5, rivals), target=2)


def _fill(index: Index, documents: Labelled) -> None:
    index.add_many(Document(text=text, label=label) for text, label in zip(*documents, strict=True))
