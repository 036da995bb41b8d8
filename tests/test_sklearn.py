import copy
import io
import pickle

import numpy as np
import pytest
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from streamidx import Analyzer, Index, InputError, kernels
from streamidx.errors import LimitError
from streamidx.sklearn import StreamingTfidfVectorizer as Vectorizer
from streamidx.sklearn import tokens as sklearn_tokens
from tests.oracle import zipf_texts

ODD = [
    "The Café and the cafe\u0301 of İSTANBUL: naïve, ΟΔΟΣ ﬁne Brand™ ㎒ x²",
    "I am a don't  os.path\t_x_ 我爱北京 दिन\0null 한국어",
    "",
    "the of and",
    "w0 " * 300,
]
TEXTS = ODD + zipf_texts(np.random.default_rng(0), 40, words=60, longest=12)
UNSEEN = ["w1 w1 cafe never seen", "", *ODD[:2]]

STORABLE = [
    {},
    {"stop_words": "english", "ngram_range": (1, 3)},
    {"stop_words": ["w0", "the", "don't"], "ngram_range": (2, 2), "token_pattern": r"(?u)\b\w+\b"},
    {"strip_accents": "unicode", "sublinear_tf": True, "norm": "l1"},
    {"binary": True, "sublinear_tf": True, "smooth_idf": False, "norm": None},
    {"use_idf": False, "min_df": 2, "max_df": 0.5},
    {"min_df": 0.1, "max_df": 12, "dtype": np.float32},
    {"max_features": 30},
    {"max_features": 25, "binary": True, "max_df": 0.5, "dtype": np.float32},
    {"analyzer": Analyzer("english")},
    {"vocabulary": ["w1", "never", "cafe", "w0", "absent"], "min_df": 9, "max_features": 1},
    {"vocabulary": {"w0 w0": 1, "seen": 2, "the": 0}, "ngram_range": (1, 2), "use_idf": False},
    {"vocabulary": np.array(["w3", "w2"]), "smooth_idf": False, "dtype": np.float32},
    {"dtype": np.int32},
]
MEMORY_ONLY = [
    {"analyzer": "char_wb", "ngram_range": (2, 4)},
    {"analyzer": "char", "ngram_range": (1, 2)},
    {"analyzer": lambda text: text.split(" ")},
    {"lowercase": False},
    {"strip_accents": "ascii"},
    {"token_pattern": r"\S+"},
    {"preprocessor": str.upper},
    {"tokenizer": str.split, "token_pattern": None},
    {"stop_words": ["The", "the", "W1", "café", "cafe"], "strip_accents": "unicode"},
]

pytestmark = pytest.mark.filterwarnings(
    "ignore:Your stop_words may be inconsistent", "ignore:Only .* 'dtype'"
)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(kernels, "mode", "interpreted")
    monkeypatch.setattr(sklearn_tokens, "CHUNK_CHARACTERS", 2000)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "words.db"


def assert_same_matrix(found, expected):
    assert (type(found), found.dtype, found.shape, found.nnz) == (
        type(expected), expected.dtype, expected.shape, expected.nnz,
    )  # fmt: skip
    assert found.has_canonical_format
    np.testing.assert_allclose(found.toarray(), expected.toarray(), 1e-6 if found.dtype == "f4" else 1e-12)


def assert_same(ours, theirs):
    assert ours.vocabulary_ == theirs.vocabulary_
    np.testing.assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out(), strict=True)
    assert_same_matrix(ours.transform(UNSEEN + TEXTS), theirs.transform(UNSEEN + TEXTS))
    if theirs.use_idf:
        np.testing.assert_allclose(ours.idf_, theirs.idf_, 1e-6, strict=True)
    else:
        assert not hasattr(ours, "idf_")


def stored(path):
    with Index(path, readonly=True) as index:
        index.verify()
        return [document.text for document in index.documents()]


def test_the_parameters_are_tfidf_vectorizers():
    assert Vectorizer().get_params() == TfidfVectorizer().get_params() | {"n_features": None, "path": None}


@pytest.mark.parametrize("parameters", STORABLE + MEMORY_ONLY)
def test_any_split_equals_one_fit(parameters):
    ours, theirs = Vectorizer(**parameters).fit(TEXTS[:30]), TfidfVectorizer(**parameters)
    assert_same_matrix(ours.fit_transform(iter(TEXTS)), theirs.fit_transform(TEXTS))
    assert_same(ours, theirs)
    ours = Vectorizer(**parameters)
    for part in np.split(np.array(TEXTS, object), [0, 1, 3, 3, 20]):
        ours.partial_fit(part)
        hasattr(ours, "vocabulary_")
    assert_same(ours, theirs)


@pytest.mark.parametrize("parameters", STORABLE)
def test_a_file_is_an_ordinary_index_that_can_be_reopened(parameters, path):
    Vectorizer(path=path, **parameters).partial_fit(TEXTS[:20])
    ours, theirs = Vectorizer(path=path, **parameters), TfidfVectorizer(**parameters).fit(TEXTS)
    assert_same(ours.partial_fit(TEXTS[20:30]).partial_fit(TEXTS[30:]), theirs)
    assert_same(Vectorizer(path=path, **parameters), theirs)
    assert stored(path) == TEXTS


@pytest.mark.parametrize("parameters", MEMORY_ONLY)
def test_tokens_that_a_file_cannot_hold_are_refused(parameters, path):
    with pytest.raises(InputError, match="an index file cannot hold"):
        Vectorizer(path=path, **parameters).fit(TEXTS)
    assert not path.exists()


def test_bytes_files_and_token_lists_are_read_as_scikit_learn_reads_them():
    for parameters, documents in [
        ({"encoding": "utf-16"}, lambda: [text.encode("utf-16") for text in TEXTS]),
        ({"input": "file", "analyzer": "char_wb"}, lambda: map(io.StringIO, TEXTS)),
        ({"analyzer": list}, lambda: [text.split() for text in TEXTS]),
    ]:
        expected = TfidfVectorizer(**parameters).fit_transform(documents())
        assert_same_matrix(Vectorizer(**parameters).fit_transform(documents()), expected)


def test_a_subclass_makes_its_own_tokens():
    def shouting(base):
        class Shouting(base):
            def build_preprocessor(self):
                return str.upper

        return Shouting().fit(TEXTS)

    assert_same(shouting(Vectorizer), shouting(TfidfVectorizer))


@pytest.mark.skipif("sparse_interface" not in get_config(), reason="an older scikit-learn")
@pytest.mark.parametrize("interface", ["sparray", "spmatrix"])
def test_the_output_follows_sparse_interface(interface):
    with config_context(sparse_interface=interface):
        ours, theirs = Vectorizer(), TfidfVectorizer()
        assert_same_matrix(ours.fit_transform(TEXTS), theirs.fit_transform(TEXTS))
        assert_same(ours, theirs)


@pytest.mark.parametrize("parameters", [{"min_df": 2}, {"vocabulary": ["w1", "never", "w0"]}])
def test_weights_set_by_hand_hold_until_the_next_fit(parameters):
    ours, theirs = Vectorizer(**parameters).fit(TEXTS), TfidfVectorizer(**parameters).fit(TEXTS)
    ours.idf_ = theirs.idf_ = np.arange(1.0, len(theirs.idf_) + 1)
    assert_same(pickle.loads(pickle.dumps(ours)), theirs)
    with pytest.raises(InputError, match="set by hand"):
        ours.partial_fit(TEXTS)
    assert_same(ours.fit(TEXTS), theirs.fit(TEXTS))


def test_pickles_and_copies_go_their_own_ways(path):
    ours = Vectorizer().fit(TEXTS[:20])
    twins = pickle.loads(pickle.dumps(ours)), copy.copy(ours), copy.deepcopy(ours)
    for twin in twins:
        assert_same(twin.partial_fit(TEXTS[20:]), TfidfVectorizer().fit(TEXTS))
    assert_same(ours, TfidfVectorizer().fit(TEXTS[:20]))

    saved = pickle.dumps(Vectorizer(path=path).fit(TEXTS))
    path.unlink()
    assert_same(pickle.loads(saved), twins[0])
    with pytest.raises(InputError, match="is gone"):
        pickle.loads(saved).partial_fit(TEXTS)


def test_others_writes_are_taken_up_by_partial_fit_alone(path):
    ours = Vectorizer(path=path).fit(TEXTS)
    with Index(path) as index:
        index.expire(keep_last=10)
        index.add("brand new")
    assert_same(ours, TfidfVectorizer().fit(TEXTS))
    assert_same(ours.partial_fit([]), TfidfVectorizer().fit([*TEXTS[-10:], "brand new"]))


def test_fit_leaves_an_index_as_it_is(path):
    for _ in range(2):
        assert_same_matrix(Vectorizer(path=path).fit_transform(TEXTS), TfidfVectorizer().fit_transform(TEXTS))
    for other in (UNSEEN, TEXTS[:-1], [*TEXTS, "more"]):
        with pytest.raises(InputError, match="fit never wipes an index"):
            Vectorizer(path=path).fit(other)
    assert stored(path) == TEXTS


def test_a_grid_search_scores_the_same_and_never_touches_the_file(path):
    labels = ["w2" in text.split() for text in TEXTS]

    def scores(vectorizer):
        pipeline = Pipeline([("tfidf", vectorizer), ("model", LogisticRegression())])
        grid = {"tfidf__ngram_range": [(1, 1), (1, 2)]}
        search = GridSearchCV(pipeline, grid, cv=2, scoring="neg_log_loss", error_score="raise")
        return search.fit(TEXTS, labels).cv_results_["mean_test_score"]

    expected = scores(TfidfVectorizer())
    np.testing.assert_allclose(scores(Vectorizer(path=path)), expected)
    assert not path.exists()
    ours = Vectorizer(path=path).fit(UNSEEN)
    np.testing.assert_allclose(scores(ours), expected)
    assert clone(ours).get_params() == ours.get_params()
    with pytest.raises(NotFittedError):
        clone(clone(ours)).transform(TEXTS)
    assert stored(path) == UNSEEN


@pytest.mark.parametrize("in_file", [False, True])
@pytest.mark.parametrize("limits", [{}, {"min_df": 2, "max_df": 0.4}])
def test_columns_never_move_and_weights_stay_exact(in_file, limits, path):
    ours, columns = Vectorizer(n_features=100, path=path if in_file else None, **limits), {}
    for end in range(15, len(TEXTS) + 1, 15):
        ours = pickle.loads(pickle.dumps(ours)).partial_fit(TEXTS[end - 15 : end])
        assert ours.vocabulary_.items() >= columns.items()
        columns, theirs = ours.vocabulary_, TfidfVectorizer(**limits).fit(TEXTS[:end])
        names, found = theirs.get_feature_names_out(), ours.transform(TEXTS)
        places = [columns[term] for term in names]
        assert found.shape == (len(TEXTS), 100) and found.nnz == found[:, places].nnz
        np.testing.assert_allclose(found[:, places].toarray(), theirs.transform(TEXTS).toarray())
        np.testing.assert_allclose(ours.idf_[places], theirs.idf_)
        assert list(ours.get_feature_names_out()[places]) == list(names)
        assert len(set(ours.get_feature_names_out())) == len(ours.idf_) == 100


def test_columns_survive_deletes_compaction_and_other_writers(path):
    first = Vectorizer(n_features=9, path=path).fit(["zebra yak", "owl"])
    with Index(path) as index:
        index.expire(keep_last=1)
        index.add("ant")
        index.compact()
    columns = {"zebra": 0, "yak": 1, "owl": 2, "ant": 3}
    assert Vectorizer(n_features=9, path=path).vocabulary_ == columns
    Vectorizer(n_features=9, path=path).partial_fit(["bee"])
    assert first.partial_fit(["cat yak"]).vocabulary_ == columns | {"bee": 4, "cat": 5}

    Vectorizer(n_features=9, path=path.with_name("other.db")).fit(["owl"])
    with pytest.raises(InputError, match="not the file that gave"):
        first.set_params(path=path.with_name("other.db")).partial_fit([])


@pytest.mark.parametrize("in_file", [False, True])
def test_running_out_of_columns_raises_and_learns_nothing(in_file, path):
    ours = Vectorizer(n_features=3, path=path if in_file else None).partial_fit(["red fox"])
    with pytest.raises(LimitError, match="4 terms need one, and n_features is 3"):
        ours.partial_fit(["red owl hen"])
    assert ours.idf_.tolist() == [1, 1, 0]
    assert not in_file or stored(path) == ["red fox"]
    ours.set_params(n_features=4).partial_fit(["red owl hen"])
    assert ours.vocabulary_ == {"red": 0, "fox": 1, "owl": 2, "hen": 3}


def test_a_classifier_follows_a_stream():
    ours, model = Vectorizer(n_features=50), SGDClassifier(random_state=0)
    for day in range(10):
        texts = [f"win cash a{day}", f"team meeting b{day}"]
        model.partial_fit(ours.partial_fit(texts).transform(texts), ["spam", "ham"], ["ham", "spam"])
    assert model.predict(ours.transform(["cash", "meeting"])).tolist() == ["spam", "ham"]


@pytest.mark.parametrize(
    ("parameters", "documents", "message"),
    [
        ({"vocabulary": ["red"], "n_features": 5}, TEXTS, "leave out n_features"),
        ({"vocabulary": ["red", "red"]}, TEXTS, "'red'"),
        ({"vocabulary": [3]}, TEXTS, "must be strings, not 3"),
        ({"dtype": "fast"}, TEXTS, "'fast'"),
        ({"n_features": 0}, TEXTS, "n_features must be"),
        ({"norm": "l3"}, TEXTS, "'norm' parameter"),
        ({"ngram_range": (2, 1)}, TEXTS, "ngram_range"),
        ({"min_df": 99}, TEXTS, "min_df and max_df leave no terms"),
        ({}, ["", "a"], "the documents have no terms"),
        ({}, "one text", "iterable of text documents"),
        ({}, ["red", None], "document 2 must be a string"),
        ({}, ["red", np.nan], "document 2: np.nan"),
        ({}, [b"\xff"], "document 1: 'utf-8' codec"),
    ],
)
def test_bad_input_is_named(parameters, documents, message):
    with pytest.raises(InputError, match=message):
        Vectorizer(**parameters).fit(documents)


@pytest.mark.parametrize("in_file", [False, True])
def test_a_failed_partial_fit_leaves_no_trace(in_file, path):
    ours = Vectorizer(path=path if in_file else None).fit(TEXTS[:9])
    with pytest.raises(InputError):
        ours.partial_fit([*TEXTS, None])
    assert_same(ours, TfidfVectorizer().fit(TEXTS[:9]))
    assert not in_file or stored(path) == TEXTS[:9]
    with pytest.raises(InputError, match="ngram_range has changed"):
        ours.set_params(ngram_range=(1, 2)).partial_fit(TEXTS)


def test_transform_before_any_fit_creates_no_file(path):
    with pytest.raises(NotFittedError):
        Vectorizer(path=path).transform(TEXTS)
    assert not path.exists()


def test_an_analyzer_that_the_first_release_pickled_loads_with_its_tokens():
    saved = b"cbuiltins\ngetattr\n(cstreamidx.text.analyzer\nAnalyzer\nVfrom_dict\ntR((dVname\nVchar\nstR."
    assert pickle.loads(saved)("Fox") == [" fo", "fox", "ox ", " fox", "fox ", " fox "]


def test_a_file_with_another_analyzer_says_which_to_pass(path):
    with Index(path) as index:
        index.add("a dog")
    with pytest.raises(InputError, match=r"created with Analyzer\('standard'\): pass that as analyzer="):
        Vectorizer(path=path).transform(["dog"])
