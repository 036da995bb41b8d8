"""The scikit-learn vectorizer.

Both sides have default parameters and run on one thread.
"""

from functools import partial

from sklearn.feature_extraction.text import TfidfVectorizer

from bench.harness.timing import best_of
from bench.harness.trial import Trial, check
from streamidx import kernels
from streamidx.sklearn import StreamingTfidfVectorizer

CORPORA = ("gcide",)


def run(trial: Trial) -> None:
    kernels.mode = "compiled"
    ours, theirs = StreamingTfidfVectorizer(), TfidfVectorizer()
    for method in ("fit_transform", "transform"):
        rivals = {
            name: partial(getattr(vectorizer, method), trial.texts)
            for name, vectorizer in (("ours", ours), ("TfidfVectorizer", theirs))
        }
        found, expected = (rival() for rival in rivals.values())
        check(ours.vocabulary_ == theirs.vocabulary_, "the vocabulary differs from TfidfVectorizer's")
        check(abs(found - expected).max() <= 1e-9, "the vectors differ from TfidfVectorizer's")
        trial.compare(f"`{method}`", best_of(2, rivals), target=3)
