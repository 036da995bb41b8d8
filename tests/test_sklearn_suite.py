"""scikit-learn's own tests of TfidfVectorizer, from its installed package, run on ours."""

import importlib
import inspect
from unittest import mock

import pytest

from streamidx import kernels
from streamidx.sklearn import StreamingTfidfVectorizer

LEFT_OUT = {
    "test_tfidf_vectorizer_setters": "reads the private `_tfidf`",
    "test_tfidfvectorizer_export_idf": "reads the private `_tfidf`",
    "test_vectorizer_string_object_as_input": "matches the wording of an error",
    "test_tfidf_vectorizer_preserve_dtype_idf": "too large to interpret; test_sklearn.py checks the same",
}

with mock.patch("sklearn.feature_extraction.text.TfidfVectorizer", StreamingTfidfVectorizer):
    theirs = importlib.import_module("sklearn.feature_extraction.tests.test_text")

TESTS = {
    name: test
    for name, test in vars(theirs).items()
    if name.startswith("test_") and name not in LEFT_OUT and "TfidfVectorizer" in inspect.getsource(test)
}
globals().update(TESTS)

pytestmark = pytest.mark.filterwarnings(
    "ignore:The least populated class",
    "ignore:matching against an empty",
    "ignore:The parameter 'token_pattern'",
)


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    monkeypatch.setattr(kernels, "mode", "interpreted")


def test_their_tests_run_on_our_class():
    assert theirs.TfidfVectorizer is StreamingTfidfVectorizer
    assert len(TESTS) >= 15
