"""The routes that a reader's page needs."""

import re

import pytest


def test_excerpts_lead_from_match_to_match_through_a_long_text(start):
    text = "🐕 owl " + "hay " * 5000 + "barn owls " + "straw " * 5000 + "Owl"
    client = start([{"id": "long", "text": text}]).client

    def excerpt(**asked):
        return client.post("/excerpt", json={"id": "long", "q": "barn ow", "prefix": True} | asked).json()

    assert excerpt()["at"] == text.index("barn")
    spans, at = [], 0
    while at is not None:
        found = excerpt(at=at, size=4)
        stretch, matches, offset = found["snippet"].values()
        assert text.startswith(stretch, offset) and (found["length"], found["total"]) == (len(text), 4)
        assert (found["before"], found["previous"]) == (len(spans), spans[-1][0] if spans else None)
        spans += [(offset + a, offset + b) for a, b in matches]
        at = found["next"]
    assert spans == [match.span() for match in re.finditer("barn|owls?", text, re.IGNORECASE)]
    assert excerpt(at=10**9, size=3)["snippet"]["text"] == "Owl"
    assert client.get("/excerpt?id=gone").status_code == 404


def test_a_comparison_gives_the_terms_of_a_cosine(served):
    one, other = served.index.vector("1"), served.index.vector("3")
    parts = {term: one[term] * other[term] for term in one.keys() & other.keys()}
    found = served.client.get("/compare?id=1&other=3&k=1").json()
    assert found["score"] == pytest.approx(sum(parts.values()))
    assert [(t["term"], t["contribution"]) for t in found["terms"]] == [
        ("homework", pytest.approx(parts["homework"]))
    ]


def test_fields_that_recur_are_facets_and_those_with_an_order_are_sorts(start):
    served = start([])
    assert served.client.get("/fields").json() == {"facets": [], "sorts": []}
    assert served.client.get("/latest").json() == {"added": None}
    served.index.add_many(
        {
            "text": "x",
            "metadata": {"url": f"u{i}", "size": i, "tags": ["a", f"t{i % 2}"], "deep": {"a": i % 2}},
        }
        for i in range(800)
    )
    assert served.client.get("/fields").json() == {"facets": ["tags"], "sorts": ["size"]}
    mark = served.client.get("/latest").json()["added"]
    served.index.add("x", id="later")
    assert [hit.id for hit in served.index.find(where={"_added": {"$gt": mark}}).hits] == ["later"]
