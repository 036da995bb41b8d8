"""scikit-learn's TfidfVectorizer, with `partial_fit`."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import zip_longest
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array, csr_matrix, vstack

from streamidx.analysis.counts import Counts
from streamidx.arrays import Array
from streamidx.errors import InputError, StreamidxError, missing_extra
from streamidx.index import Index
from streamidx.scoring.weighting import Weighting
from streamidx.segments.batch import batches
from streamidx.sklearn.feature_file import FeatureFile
from streamidx.sklearn.features import Features
from streamidx.sklearn.tokens import DEFAULT_PATTERN, counted_chunks, own_analyzer

try:
    from sklearn import exceptions, get_config
    from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
except ImportError:
    raise missing_extra("streamidx.sklearn", "sklearn") from None

_MAX_WIDTH = 2**31 - 1

# Counted texts, and the ids of their terms where learning has found those.
_Seen = list[tuple[Counts, Array | None]]


class NotFittedError(StreamidxError, exceptions.NotFittedError):
    """The vectorizer has seen no documents."""


class ParameterError(InputError, TypeError):
    """scikit-learn refuses a parameter. Its own error is also both a ValueError and a TypeError."""


class StreamingTfidfVectorizer(TfidfVectorizer):
    """Takes TfidfVectorizer's parameters; `analyzer` may be a streamidx Analyzer.

    With `n_features` the output has that many columns, and a term's column never moves. With `path` the
    documents go into that index file, and those already there count as fitted. A clone never opens the file.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = TfidfVectorizer._parameter_constraints | {
        "n_features": [Integral, None],
        "path": [str, os.PathLike, None],
    }
    _features: Features | None = None
    _fitted_with: dict[str, Any]
    _cloned_path: Any = None

    def __init__(
        self, *, input: str = "content", encoding: str = "utf-8", decode_error: str = "strict",
        strip_accents: Any = None, lowercase: bool = True, preprocessor: Any = None, tokenizer: Any = None,
        analyzer: Any = "word", stop_words: Any = None, token_pattern: Any = DEFAULT_PATTERN,
        ngram_range: tuple[int, int] = (1, 1), max_df: float = 1.0, min_df: float = 1,
        max_features: int | None = None, vocabulary: Any = None, binary: bool = False,
        dtype: Any = np.float64, norm: str | None = "l2", use_idf: bool = True, smooth_idf: bool = True,
        sublinear_tf: bool = False, n_features: int | None = None, path: str | os.PathLike[str] | None = None,
    ) -> None:  # fmt: skip
        # scikit-learn reads the parameters from this signature, and wants each stored as it is given.
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def fit(self, raw_documents: Iterable[Any], y: object = None) -> Self:
        """Learn from these documents alone. A file must be new, or empty, or hold just these already."""
        self._learn(raw_documents, afresh=True)
        return self

    def partial_fit(self, raw_documents: Iterable[Any], y: object = None) -> Self:
        """Learn from more documents, all or nothing, and from what others have written to `path`."""
        self._learn(raw_documents, afresh=False)
        return self

    def fit_transform(self, raw_documents: Iterable[Any], y: object = None) -> csr_matrix | csr_array:
        seen: _Seen = []
        features = self._learn(raw_documents, afresh=True, seen=seen)
        return _stacked([features.rows(*seen.pop(0)) for _ in range(len(seen))])

    def transform(self, raw_documents: Iterable[Any]) -> csr_matrix | csr_array:
        features = self._fitted()
        _check_has_columns(features)
        return _stacked([features.rows(counted) for _, counted in counted_chunks(self, raw_documents)])

    @property
    def vocabulary_(self) -> dict[str, int]:
        return self._fitted().by_name

    @property
    def idf_(self) -> Array:
        if not self.use_idf:
            raise AttributeError("there is no idf_ with use_idf=False")
        return self._fitted().idf_by_column

    @idf_.setter
    def idf_(self, weights: Any) -> None:
        """Weigh by these until the next `fit`. An unfitted vectorizer needs a `vocabulary` for them."""
        is_blank = self.vocabulary is not None and not self.__sklearn_is_fitted__()
        features = self._draft(afresh=True) if is_blank else self._fitted()
        columns = features.width or len(features.columns)
        with _as_parameter_error():
            weights = np.asarray(weights, np.float64)
            TfidfVectorizer(use_idf=self.use_idf).idf_ = weights  # It refuses without use_idf.
        if weights.shape != (columns,):
            raise InputError(
                f"idf_ needs a weight for each of {columns:,} columns, not shape {weights.shape}"
            )
        self._keep(features.with_idf(weights))

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """The term of each column. A free column has a name such as `<unused 7>`."""
        if self.vocabulary is not None and not self.__sklearn_is_fitted__():
            return np.array(self._given_terms(), object)
        features = self._fitted()
        names = features.strings(features.columns)
        return np.array(names + [f"<unused {n}>" for n in range(len(names), features.width or 0)], object)

    def __sklearn_is_fitted__(self) -> bool:
        return self._features is not None or (self._file is not None and os.path.exists(self._file))

    def __sklearn_clone__(self) -> Self:
        # Cross-validation fits many clones on parts of the data, none of which belongs in the user's file.
        twin = super().__sklearn_clone__()
        twin._cloned_path = self.path
        return twin

    @property
    def _file(self) -> Any:
        return None if self.path in (self._cloned_path, ":memory:") else self.path

    def _fitted(self) -> Features:
        if self._features is not None:
            return self._features
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("this StreamingTfidfVectorizer is not fitted yet: call fit or partial_fit")
        features = self._draft(afresh=True)
        with self._open(features, readonly=True) as index:
            index.catch_up(features)
        if not features.documents:
            raise NotFittedError(f"{self.path} has no documents yet: call fit or partial_fit")
        if len(features.place()):
            return self._learn((), afresh=False)  # New columns hold only once the file has them.
        return self._keep(features)

    def _learn(self, documents: Iterable[Any], afresh: bool, seen: _Seen | None = None) -> Features:
        features = self._draft(afresh)
        chunks = counted_chunks(self, documents)

        def texts(learning: bool = True) -> Iterator[str]:
            for chunk, counted in chunks:
                ids = features.add(counted) if learning else None
                if seen is not None:
                    seen.append((counted, ids))
                yield from chunk
            if afresh:
                _check_has_columns(features)

        if self._file is None:
            deque(texts(), maxlen=0)
            features.place()
            return self._keep(features)
        with self._open(features, readonly=False) as index, index.transaction():
            index.catch_up(features)
            if afresh and features.documents:
                self._check_holds_just(index, texts(learning=False))
            else:
                for batch in batches(texts(), None):
                    index.add_batch(batch)
            index.save(features)
        return self._keep(features)

    def _check_holds_just(self, index: Index, texts: Iterable[str]) -> None:
        for text, stored in zip_longest(texts, index.documents()):
            if text is None or stored is None or text != stored.text:
                raise InputError(
                    f"{self.path} already holds documents, and fit never wipes an index: call transform "
                    "to use them, partial_fit to add to them, or choose another path"
                )

    def _keep(self, features: Features) -> Features:
        self._features, self._fitted_with = features, self._lasting_parameters()
        self.fixed_vocabulary_ = bool(features.given)
        return features

    def _lasting_parameters(self) -> dict[str, Any]:
        """What must not change between calls of `partial_fit`. A file may move, and the width may grow."""
        parameters = {name: getattr(self, name) for name in self._parameter_constraints}
        return parameters | {"n_features": self.n_features is None, "path": self._file is None}

    def _draft(self, afresh: bool) -> Features:
        self._check_parameters()
        if afresh or self._features is None:
            tf = "binary" if self.binary else "log" if self.sublinear_tf else "count"
            idf = "none" if not self.use_idf else "smooth" if self.smooth_idf else "unsmoothed"
            dtype = np.dtype(np.float32 if np.dtype(self.dtype) == np.float32 else np.float64)
            if self.vocabulary is not None:
                return Features(Weighting(tf, idf, self.norm), None, dtype).with_terms(self._given_terms())
            weighting = Weighting(tf, idf, self.norm, self.min_df, self.max_df)
            return Features(weighting, self.max_features, dtype).draft(self.n_features)
        if self._features.idf_override is not None:
            raise InputError(
                "idf_ was set by hand, and partial_fit would undo that: call fit to start afresh"
            )
        for name, value in self._lasting_parameters().items():
            before = self._fitted_with[name]
            # A vocabulary may be an array, and too long to compare in every call.
            if value is not before and (name == "vocabulary" or value != before):
                raise InputError(f"{name} has changed since the last partial_fit: call fit to start afresh")
        return self._features.draft(self.n_features)

    def _given_terms(self) -> list[str]:
        """The terms of `vocabulary`, by column."""
        with _as_parameter_error():
            terms = CountVectorizer(vocabulary=self.vocabulary).get_feature_names_out().tolist()
        for term in terms:
            if not isinstance(term, str):
                raise InputError(f"the terms of vocabulary must be strings, not {term!r}")
        CountVectorizer(vocabulary=terms, lowercase=self.lowercase).fit([])  # It warns of capitals.
        return terms

    def _check_parameters(self) -> None:
        with _as_parameter_error():
            self._validate_params()
            self._validate_ngram_range()
            self._warn_for_unused_params()
            self.build_analyzer()
            np.dtype(self.dtype)
            self._check_params()
        if self.vocabulary is not None and self.n_features is not None:
            raise InputError("vocabulary fixes the columns already: leave out n_features")
        if self.n_features is not None and not 1 <= self.n_features <= _MAX_WIDTH:
            raise InputError(f"n_features must be from 1 to {_MAX_WIDTH:,}, not {self.n_features!r}")

    def _open(self, features: Features, readonly: bool) -> FeatureFile:
        analyzer = own_analyzer(self)
        if isinstance(analyzer, str):
            raise InputError(
                f"an index file cannot hold {analyzer}: leave out path, or pass analyzer=Analyzer(...)"
            )
        if features.stamp and not os.path.exists(self._file):
            raise InputError(f"{self.path} is gone, and with it the documents that were fitted")
        try:
            return FeatureFile(self._file, analyzer=analyzer, weighting=features.weighting, readonly=readonly)
        except InputError:
            # Index's own advice, to leave the analyzer out, would be wrong here.
            if os.path.isfile(self._file):
                with Index(self._file, readonly=True) as index:
                    if not analyzer.stands_for(saved := index.analyzer):
                        raise InputError(
                            f"{self.path} was created with {saved!r}: pass that as analyzer="
                        ) from None
            raise


def _check_has_columns(features: Features) -> None:
    if features.width is None and features.is_empty:
        cause = "min_df and max_df leave no terms" if features.df.any() else "the documents have no terms"
        raise InputError(f"empty vocabulary: {cause}")


@contextmanager
def _as_parameter_error() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ParameterError(str(error)) from None


def _stacked(parts: list[csr_matrix]) -> csr_matrix | csr_array:
    rows = parts[0] if len(parts) == 1 else vstack(parts, format="csr")
    return csr_array(rows) if get_config().get("sparse_interface") == "sparray" else rows
