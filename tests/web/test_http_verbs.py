import json
from dataclasses import asdict

import pytest
from prometheus_client.parser import text_string_to_metric_families

from streamidx import Weighting


def ask(client, path, **given):
    """The reply, which must be the same by GET and by POST."""
    flat = {name: json.dumps(value) if isinstance(value, dict) else value for name, value in given.items()}
    got, posted = client.get(path, params=flat), client.post(path, json=given)
    assert (got.status_code, got.json()) == (200, posted.json())
    return got.json()


def for_python(options):
    return {name: Weighting(**value) if name == "weighting" else value for name, value in options.items()}


def test_find_gives_a_total_facets_and_corrections(client):
    found = ask(client, "/find", q="homwork -dolphin", facets=["year"], sort=["-year"], weights={"title": 1})
    assert [hit["id"] for hit in found.pop("hits")] == ["1"]
    assert found == {
        "total": 1,
        "facets": {"year": {"2020": 1}},
        "corrections": {"homwork": "homework"},
        "ignored": [],
        "relaxed": False,
    }


def test_a_search_gives_scikit_learns_scores(client):
    first, second = ask(client, "/search", q="dog homework")["hits"]
    assert first == {
        "id": "1",
        "score": pytest.approx(0.610075, abs=1e-6),
        "text": "My dog ate my homework.",
        "metadata": {"year": 2020},
        "label": "land",
    }
    assert (second["id"], second["score"]) == ("3", pytest.approx(0.290845, abs=1e-6))


def test_each_option_means_what_it_does_in_python(served):
    plain = served.index.search("my dog ate")
    for options in [
        {"k": 1},
        {"offset": 1},
        {"where": {"year": {"$gte": 2021}}},
        {"require": "ate the"},
        {"require": ["my", "ate, the"]},
        {"exclude": ["dog", "cat"]},
        {"min_score": 0.5},
        {"scoring": "bm25"},
        {"weighting": {"tf": "binary", "idf": "classic"}},
        {"weighting": {"max_df": 1}},
        {"weighting": {"max_df": 0.7}},
    ]:
        assert served.index.search("my dog ate", **for_python(options)) != plain
        for path, given, expected in [
            ("/search", {"q": "my dog ate"}, served.index.search("my dog ate", **for_python(options))),
            ("/similar", {"id": 1}, served.index.similar(1, **for_python(options))),
        ]:
            hits = ask(served.client, path, **given, **options)["hits"]
            assert [hit | {"snippet": None} for hit in hits] == list(map(asdict, expected))


def test_include_picks_the_fields(start):
    client = start([{"id": "e", "text": "🐕🐕 dog"}]).client
    assert ask(client, "/search", q="dog", include="snippet")["hits"] == [
        {"id": "e", "score": 1.0, "snippet": {"text": "🐕🐕 dog", "matches": [[3, 6]], "start": 0}}
    ]
    assert client.post("/search", json={"q": "dog", "include": []}).json()["hits"] == [
        {"id": "e", "score": 1}
    ]
    assert list(client.get("/search?q=dog&include=").json()["hits"][0]) == ["id", "score"]
    assert list(client.get("/search?q=dog&include=label,text").json()["hits"][0])[2:] == ["label", "text"]


def test_keywords_explain_and_stats_are_pythons(served):
    client, index = served.client, served.index
    for given in [{"id": "1", "k": 2}, {"text": "the dolphin"}]:
        assert [tuple(t.values()) for t in ask(client, "/keywords", **given)["keywords"]] == index.keywords(
            **given
        )
    for scoring in ["cosine", "bm25"]:
        expected = asdict(index.explain("dog homework", "1", scoring=scoring))
        assert ask(client, "/explain", q="dog homework", id="1", scoring=scoring) == expected
    assert client.get("/stats").json() == index.stats()


def test_classes_follow_each_write(served):
    client, index = served.client, served.index
    for given in [{}, {"method": "complement", "weighting": {"tf": "log"}}]:
        reply = ask(client, "/classify", text="a dolphin", **given)
        expected = index.classify("a dolphin", **for_python(given))
        assert (reply["label"], reply["guessed"], reply["scores"]) == ("sea", False, expected.scores)
        assert reply["terms"][0]["term"] == "dolphin"
    client.post("/documents", json={"text": "owl owl nest", "label": "air"})
    assert ask(client, "/classify", text="owl")["label"] == "air"
    assert client.get("/labels").json() == {"labels": {"air": 1, "land": 2, "sea": 1}}
    terms = ask(client, "/class-terms", label="air", k=1, scheme="tfidf")["terms"]
    assert terms == [{"term": "owl", "weight": index.class_terms("air", scheme="tfidf")[0][1]}]
    index.expire(keep_last=0)
    assert ask(client, "/classify", text="owl") == {"label": None, "guessed": True, "scores": {}, "terms": []}


def test_a_batch_is_its_searches(client):
    queries, options = ["dog", "", "ate homework"], {"k": 2, "where": {"_label": "land"}, "include": "label"}
    reply = client.post("/search-many", json={"queries": queries, **options}).json()
    assert reply["results"] == [ask(client, "/search", q=query, **options) for query in queries]
    assert [len(result["hits"]) for result in reply["results"]] == [1, 0, 2]
    too_many = client.post("/search-many", json={"queries": ["a"] * 11, "k": 10_000})
    assert too_many.status_code == 400 and "100,000" in too_many.json()["detail"]


def test_duplicates_are_pythons(served):
    served.index.add("My dog ate my homework!", id="4")
    assert ask(served.client, "/duplicates") == {"pairs": [{"a": "1", "b": "4", "score": pytest.approx(1)}]}
    pairs = ask(served.client, "/duplicates", threshold=0.1, ids=["2", 3])["pairs"]
    assert [tuple(pair.values()) for pair in pairs] == served.index.duplicates(0.1, ids=["2", "3"]) != []


def test_groups_and_matches_are_pythons(served):
    served.index.add("My dog ate my homework!", id="4", metadata={"copy": True})
    assert ask(served.client, "/duplicate-groups") == {"groups": [["1", "4"]]}
    assert ask(served.client, "/duplicates", where={"copy": True}) == {"pairs": []}
    texts = ["dog homework zebra", "zebra"]
    (hit,), _ = served.index.match(texts)
    results = ask(served.client, "/match", texts=texts, include=["id"])["results"]
    assert results == [{"hits": [{"id": "1", "score": hit.score}]}, {"hits": []}]
    assert ask(served.client, "/classify", text="dog", min_score=2)["label"] is None


def test_no_query_is_an_error(client):
    for query in ["", '"', "(read AND", "don't", "\0", "%", "北京"]:
        assert ask(client, "/search", q=query) == {"hits": []}
    assert len(client.post("/search", json={"q": "dog " * 100_000}).json()["hits"]) == 1
    assert ask(client, "/search", q="dog", k=9_999, offset=1) == {"hits": []}


def test_a_bad_request_names_its_cause(client):
    for path, status, words in [
        ("/search", 400, "q: Field required"),
        ("/search?text=dog", 400, "unknown parameter 'text'"),
        ("/search?query=dog&q=cat", 400, "either q or query"),
        ("/search?q=a&q=b", 400, "more than once"),
        ("/search?q=%FF", 400, "UTF-8"),
        ("/search?q=a&k=-1", 400, "k: "),
        ("/search?q=a&k=10000&offset=1", 400, "k + offset is over the limit of 10,000"),
        ("/search?q=a&k=10001", 400, "equal to 10000"),
        ("/search?q=a&min_score=nan", 400, "min_score: "),
        ("/search?q=a&where=year>1", 400, "where is not valid JSON"),
        ('/search?q=a&where={"$or":' + "[" * 1000 + "]" * 1000 + "}", 400, "nested"),
        ('/search?q=a&where={"a":{"$near":1}}', 400, "$near"),
        ('/search?q=a&weighting={"tf":"cubic"}', 400, "unknown tf 'cubic'"),
        ('/search?q=a&weighting={"idff":1}', 400, "weighting.idff"),
        ('/search?q=a&weighting={"min_df":true}', 400, "min_df"),
        ("/search?q=a&include=body", 400, "include: "),
        ("/keywords", 400, "either an id or text"),
        ("/similar?id=none", 404, "'none'"),
        ("/explain?q=a&id=none", 404, "'none'"),
        ("/keywords?id=none", 404, "'none'"),
        ("/class-terms?label=none", 404, "'none'"),
        ("/classify?text=a&method=svm", 400, "naive_bayes"),
        ("/nowhere", 404, "/openapi.json"),
    ]:
        reply = client.get(path)
        assert reply.status_code == status and words in reply.json()["detail"], path
    for body, words in [([], "JSON object"), ({"q": 5}, "q: "), ({"q": "a", "k": True}, "k: ")]:
        reply = client.post("/search", json=body)
        assert reply.status_code == 400 and words in reply.json()["detail"]
    assert "no query string" in client.post("/search?k=1", json={"q": "a"}).json()["detail"]


def test_metrics_count_requests_by_route_and_describe_the_index(client):
    client.post("/documents", json={"text": "owl"})
    for path in ["/search?q=a", "/search?q=b", "/search", "/documents/secret", "/secret"]:
        client.get(path)
    text = client.get("/metrics").text
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert samples["streamidx_documents",] == samples["streamidx_arrivals_total",] == 4
    assert samples["streamidx_commits_total",] == 1
    assert samples["streamidx_http_requests_total", "search", "200"] == 2
    assert samples["streamidx_http_requests_total", "get", "404"] == 1
    assert samples["streamidx_http_request_duration_seconds_count", "search"] == 3
    assert "secret" not in text
