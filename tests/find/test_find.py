import pytest

from streamidx import Analyzer, Document, Index, InputError
from streamidx.query.evaluate import evaluate_retrieval


def indexed(*documents, **settings):
    """Each document is a text, or a text and its metadata. Ids count from 0."""
    index = Index(":memory:", **settings)
    index.add_many(
        Document(str(id), *([one] if isinstance(one, str) else one)) for id, one in enumerate(documents)
    )
    return index


def ids(index, query, **options):
    return [int(hit.id) for hit in index.find(query, **options).hits]


def marked(index, query, **options):
    text, matches, _ = index.find(query, include=["snippet"], **options).hits[0].snippet
    return [text[start:end] for start, end in matches]


@pytest.mark.parametrize("analyzer", ["standard", "english", "char", Analyzer(ngram_range=(1, 2))])
def test_words_typed_without_accents_find_them(analyzer):
    words = {
        "cafe": "café",
        "lodz": "Łódź",
        "tromso": "Tromsø",
        "ırmak": "Irmak",
        "שלום": "שָׁלוֹם",
        "aether": "æther",
    }
    index = indexed(*(f"near {word} now" for word in words.values()), analyzer=analyzer)
    for id, (typed, word) in enumerate(words.items()):
        assert ids(index, typed) == ids(index, f'"near {typed}"') == ids(index, typed[:3] + "*") == [id]
        assert marked(index, typed) == [word] and not index.find(typed).corrections
    assert not ids(index, "cafe", typos=False)


def test_typed_accents_are_meant_and_the_typed_spelling_leads():
    index = indexed("résumé", "resume", "naive")
    assert (ids(index, "resume"), ids(index, "résumé"), ids(index, "naïve")) == ([1, 0], [0], [2])


def test_a_phrase_with_many_ways_to_spell_it():
    index = indexed("mà bà", "bá má", "mã bã", "mả x bả", "ma ba")
    assert sorted(ids(index, '"ma ba"')) == [0, 2, 4]
    assert sorted(ids(index, '"ma ba" OR "x bả"')) == [0, 2, 3, 4] and marked(index, '"ma ba" -ba*x') == [
        "ma ba"
    ]


@pytest.mark.parametrize(
    ("stemmer", "word"),
    [("english", "organizations"), ("english", "running"), ("english", "dying"), ("german", "häusern")],
)
def test_every_start_of_a_word_finds_it_under_a_stemmer(stemmer, word):
    index = indexed(word, ("other", {"title": word}), "zebra", analyzer=Analyzer(stemmer=stemmer))
    for end in range(2, len(word) + 1):
        assert {0, 1} == set(ids(index, word[:end], prefix=True)) == set(ids(index, word[:end] + "*"))


def test_a_prefix_is_never_cut_down():
    index = indexed(*(f"os w{n}" for n in range(1500)), "w7 os")
    assert index.find("w*").total == index.find("w", prefix=True).total == 1501
    assert len(ids(index, "w*", k=2000)) == len(ids(index, "os w*", k=2000, count=False)) == 1501
    assert index.find("os.w*").total == 1500 and index.find("-w*").total == 0
    assert all(hit.score > 0 for hit in index.find("w*", 2000).hits)


def test_completions_score_as_one_word_with_the_idf_of_the_commonest():
    prefixed = indexed("cart cargo x", "cart y z", "card", "cart " * 200, "other")
    renamed = indexed("car car x", "car y z", "other", "car " * 127 + "other " * 73, "other")
    scores = {hit.id: hit.score for hit in prefixed.find("car*").hits}
    assert scores.pop("2") > 0
    assert scores == pytest.approx({hit.id: hit.score for hit in renamed.find("car").hits})
    assert [share.term for share in prefixed.explain("car*", 0, scoring="find").terms] == ["cargo|cart"]


def test_a_whole_word_outranks_its_completions():
    index = indexed("cart carton cargo card care " * 3, *["car and then a good many other words"] * 9)
    assert ids(index, "car", prefix=True)[-1] == ids(index, "car*")[-1] == 0


def test_a_stop_word_may_be_the_start_of_the_last_word():
    index = indexed("game night", "game theory", analyzer="english")
    assert (ids(index, "game the", prefix=True), ids(index, "the", prefix=True)) == ([1, 0], [1])


@pytest.mark.parametrize("analyzer", ["standard", "english"])
def test_typos(analyzer):
    index = indexed(
        "diabetes", "organization", "house", "house", "horse", "sha256", "word", analyzer=analyzer
    )
    for typed, likeliest, found in [
        ("Diabetis", "diabetes", [0]),
        ("organisaton", "organization", [1]),
        ("hosue", "house", [2, 3]),
        ("howse", "house", [2, 3, 4]),
    ]:
        assert (ids(index, typed), index.find(typed).corrections) == (found, {typed: likeliest})
    assert ids(index, "horse") == [4]
    assert not any(ids(index, typed) for typed in ("wrod", "sha265", "hsoeu", '"hosue"'))
    assert not ids(index, "hosue", typos=False) and index.find("-hosue").total == 7
    index.delete(4)
    assert index.find("horse").corrections == {"horse": "house"}


def test_ignored_and_relaxed():
    index = indexed("the cat", "a dog's bone", analyzer="english")
    for query, options, expected in [
        ("the cat", {}, (1, ["the"], False)),
        ("cat dog", {}, (2, [], True)),
        ("cat dog", {"words": "all"}, (0, [], False)),
        ("cat zebra", {}, (1, ["zebra"], True)),
        ("cat AND zebra", {}, (0, [], False)),
        ('"the cat" dog', {}, (1, [], True)),
        ("the ?", {}, (0, ["the", "?"], False)),
        ('"the"', {}, (1, [], False)),
        ("cat's", {}, (1, [], False)),
    ]:
        found = index.find(query, **options)
        assert (found.total, found.ignored, found.relaxed) == expected, query


def test_a_word_that_is_cut_into_several_is_a_phrase():
    index = indexed("os.path.join 2.4.1 lru_cache", "join path os 1.4.2 cache lru")
    assert all(ids(index, word) == [0] for word in ("os.path.join", "2.4.1", "lru_cache", "os.path.j*"))


@pytest.mark.parametrize("store_text", [True, False])
@pytest.mark.parametrize("analyzer", ["standard", "jieba"])
def test_chinese_needs_more_than_one_shared_character(analyzer, store_text):
    index = indexed("机器学习很有趣", "飞机和乐器", "学习Python", analyzer=analyzer, store_text=store_text)
    assert ids(index, "机器学习") == ids(index, "机器") == [0]
    assert ids(index, "python，学习") == [2]
    assert sorted(ids(index, "深度学习")) == [0, 2]


def test_without_text_a_phrase_needs_just_its_words():
    index = indexed("dog hot", "hot", store_text=False)
    assert ids(index, '"hot dog"') == [0]
    with pytest.raises(InputError, match="store_text=False"):
        index.find("hot", include=["snippet"])


def test_fields_their_weights_and_a_field_that_equals_the_query():
    index = indexed(
        ("vim vim", {"name": "vim-vim"}), ("an editor", {"name": "Vim"}), "vim", ("x", {"note": "vim"})
    )
    assert ids(index, "vim") == [1, 0, 2] and ids(index, "name:vim") == [1, 0]
    assert ids(index, "vim", weights={"name": 0}) == [0, 2]
    index.update(1, metadata={"name": "nano"})
    assert ids(index, "vim") == [0, 2]
    with pytest.raises(InputError, match="does not search 'note'"):
        index.find("vim", weights={"note": 1})


def test_a_file_is_found_by_its_name_and_a_mail_by_its_sender():
    mail = {"from": "p.quill@example.org", "sender": "Peter Quill"}
    index = indexed(("numbers", {"filename": "Q3_budget-final.txt"}), ("hello", mail))
    assert ids(index, "budget q3") == [0]
    assert ids(index, "Peter") == ids(index, "from:p.quill@example.org") == [1]


def test_neighbours_rank_higher():
    assert ids(indexed("york is new", "new york is"), "new york") == [1, 0]


def test_cosine_scores_are_those_of_search():
    index = indexed("cat dog dog", "cat dog bird fish", "cat", ("bird", {"title": "cat dog"}))
    cosines = {hit.id: hit.score for hit in index.search("cat dog")}
    hits = index.find("cat dog -mouse", scoring="cosine").hits
    assert [(hit.id, hit.score) for hit in hits] == [("0", cosines["0"]), ("1", cosines["1"]), ("3", 0)]


def test_snippets_show_what_matched():
    index = indexed("stem it. " * 40 + "Stem cells are therapies for diabetes", analyzer="english")
    assert marked(index, '"stem cells"') == ["Stem cells"]
    assert marked(index, "diabetis therapie", prefix=True) == ["therapies", "diabetes"]


def test_rerank_lifts_what_is_like_the_top_hits_and_keeps_pages_apart():
    cars = ["jaguar jaguar engine wheel road"] * 5
    index = indexed(
        *cars, "jaguar cat fur prey", "jaguar engine wheel road fast", *["jaguar " + "x " * 30] * 120
    )
    assert ids(index, "jaguar")[5:7] == [5, 6] and ids(index, "jaguar", rerank=True).index(6) == 5
    hits = index.find("jaguar", 200, rerank=True).hits
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    assert index.find("jaguar", 10, offset=95, rerank=True).hits == hits[95:105]


def test_facets_keep_the_types_of_values():
    index = indexed(*(("x", {"v": value}) for value in (True, 2, 2.0, "b", None, {}, "2026-01-02")))
    assert index.find(facets="v").facets == {"v": {2: 2, True: 1, "2026-01-02": 1, "b": 1}}
    assert index.find(facets="v").to_dict()["facets"] == {"v": {"2": 2, "true": 1, "2026-01-02": 1, "b": 1}}


def test_an_empty_index(index):
    found = index.find("cat* dogs", sort="year", facets=["year"], distinct="year", rerank=True)
    assert (found.hits, found.total, found.facets) == ([], 0, {"year": {}})


def test_explain_names_fields_neighbours_and_equal_values():
    index = indexed(("hot dog", {"title": "Hot dog"}), "dog")
    terms = {share.term for share in index.explain("hot dog", 0, scoring="find").terms}
    assert terms == {"hot", "dog", "title:hot", "title:dog", "title=", '"hot dog"'}


def test_evaluate():
    index, queries, grades = indexed("diabetes", "other"), {"q": "diabetis"}, {"q": {"0": 1}}
    assert evaluate_retrieval(index, queries, grades, scoring="find", rerank=True).ndcg == 1
    assert evaluate_retrieval(index, queries, grades, scoring="find", typos=False).ndcg == 0


@pytest.mark.parametrize(
    "option",
    [{"query": None}, {"k": -1}, {"words": "some"}, {"sort": "-"}, {"sort": [1]}, {"facets": "\ud800"},
     {"distinct": ["a"]}, {"prefix": "yes"}, {"scoring": "tf"},
     {"weights": {"title": -1}}, {"include": "all"}],
)  # fmt: skip
def test_bad_options_are_named(index, option):
    with pytest.raises(InputError, match=next(iter(option))):
        index.find(**option)


def test_a_title_of_stop_words_scores_the_same_alone_in_its_commit():
    documents = [
        Document("a", "the who played rock", {"title": "The Who"}),
        Document("b", "x", {"title": "Real"}),
    ]
    scores = []
    for batch_size in (1, 2):
        with Index(":memory:", analyzer="english") as index:
            index.add_many(documents, batch_size=batch_size)
            scores += (
                index.find('"the who"').hits[0].score,
                index.explain('"the who"', "a", scoring="find").score,
            )
    assert scores == pytest.approx(scores[:1] * 4)


@pytest.mark.parametrize("query", ['"', "(((", "()", "!!!"])
def test_punctuation_alone_matches_nothing(index, query):
    index.add("red fox")
    results = index.find(query)
    assert (results.total, results.ignored) == (0, [query])
