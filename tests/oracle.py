"""What a fresh scikit-learn fit says, for any weighting."""

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.preprocessing import normalize

from streamidx import Weighting

WEIGHTINGS = [
    Weighting(),
    Weighting(tf="log", idf="unsmoothed", norm="l1"),
    Weighting(tf="binary", idf="none"),
    Weighting(tf="relative", idf="classic", norm=None),
    Weighting(idf="textbook"),
    Weighting(min_df=2),
    Weighting(tf="log", max_df=0.5),
    Weighting(min_df=0.1, max_df=6),
]


class Fit:
    """`documents` maps ids to texts, in order of arrival."""

    def __init__(self, documents, weighting=WEIGHTINGS[0], analyzer="word"):
        self.ids, self.weighting = list(documents), weighting
        texts = list(documents.values())
        self.counter = CountVectorizer(analyzer=analyzer, min_df=weighting.min_df, max_df=weighting.max_df)
        try:
            counts = self.counter.fit_transform(texts)
        except ValueError:  # scikit-learn refuses to fit when no term is left.
            self.terms, self.X = [], csr_matrix((len(texts), 0))
            return
        self.terms = list(self.counter.get_feature_names_out())
        df = np.bincount(counts.indices)
        self.idf = {
            "smooth": lambda: TfidfTransformer().fit(counts).idf_,
            "unsmoothed": lambda: TfidfTransformer(smooth_idf=False).fit(counts).idf_,
            "classic": lambda: np.log(len(texts) / df),
            "textbook": lambda: np.log(len(texts) / (df + 1)),
            "none": lambda: np.ones(len(df)),
        }[weighting.idf]()
        self.X = self.transform(texts)

    def transform(self, texts):
        tf = self.counter.transform(texts).astype(float)
        if self.weighting.tf == "log":
            tf.data = 1 + np.log(tf.data)
        elif self.weighting.tf == "binary":
            tf.data[:] = 1
        elif self.weighting.tf == "relative":
            tf.data /= np.repeat([len(self.counter.build_analyzer()(t)) for t in texts], np.diff(tf.indptr))
        tf.data *= self.idf[tf.indices]
        return normalize(tf, self.weighting.norm) if self.weighting.norm else tf

    def scores(self, query):
        if not self.terms:
            return dict.fromkeys(self.ids, 0.0)
        cosines = normalize(self.X) @ normalize(self.transform([query])).T
        return dict(zip(self.ids, cosines.toarray().ravel().tolist(), strict=True))


def ranked(scores):
    """(id, score) best first, ties in order of arrival, without zeros."""
    return sorted(((id, s) for id, s in scores.items() if s > 0), key=lambda pair: -round(pair[1], 11))


def assert_top(hits, scores, k, offset=0):
    expected = ranked(scores)[offset : offset + k]
    assert [hit.id for hit in hits] == [id for id, _ in expected]
    assert [hit.score for hit in hits] == pytest.approx([score for _, score in expected], abs=1e-9, rel=0)


def zipf_texts(rng, count, words=300, longest=30, prefix="w"):
    """Seeded texts whose word frequencies fall off as in real language."""
    chances = 1 / np.arange(1, words + 1)
    lengths = rng.integers(0, longest, count)
    drawn = iter(rng.choice(words, lengths.sum(), p=chances / chances.sum()).tolist())
    return [" ".join(f"{prefix}{next(drawn)}" for _ in range(length)) for length in lengths]


def bm25_scores(documents, query):
    """By id, from bm25s's Lucene method on words split at spaces."""
    import bm25s

    tokens = [text.split() for text in documents.values()]
    known = [word for word in query.split() if any(word in row for row in tokens)]
    if not known:
        return dict.fromkeys(documents, 0.0)
    model = bm25s.BM25(k1=1.2, b=0.75, method="lucene", dtype="float64")
    model.index(tokens, show_progress=False)
    return dict(zip(documents, model.get_scores(known).tolist(), strict=True))
