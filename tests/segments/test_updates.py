"""Updates wait for the commit, and are then applied a segment at a time."""

import random
from contextlib import suppress

import pytest

from streamidx import Index
from streamidx.segments.segment_writer import SegmentWriter


def words(rng, most):
    return " ".join(f"w{rng.randrange(30)}" for _ in range(rng.randint(0, most)))


def record(rng, id):
    metadata = {"title": words(rng, 3), "size": rng.randrange(9)}
    return {"id": id, "text": words(rng, 9), "metadata": metadata, "label": rng.choice([None, "a", "b"])}


def answers(index):
    queries = ["", "w1", "title:w2", "w3 OR name:w4", "title:w1*"]
    found = [index.find(query, 999, facets=["size", "_label", "name"]) for query in queries]
    scores = [{hit.id: round(hit.score, 9) for hit in results.hits} for results in found]
    classes = {label: round(score, 9) for label, score in index.classify("w1 w2 w5").scores.items()}
    ordered = [hit.id for hit in index.find(k=999, sort="size", where={"size": {"$gt": 3}}).hits]
    return scores, [results.facets for results in found], classes, ordered, index.labels()


@pytest.mark.parametrize("store_text", [True, False])
def test_many_updates_in_one_commit_equal_a_fresh_index(tmp_path, tiny_sizes, store_text):
    rng = random.Random(0)
    live = {str(n): record(rng, str(n)) for n in range(700)}
    with Index(tmp_path / "updated.db", store_text=store_text) as index:
        index.add_many(live.values(), batch_size=90)
        for turn in range(4):
            with index.transaction():
                for step in range(200):
                    id, new = rng.choice(list(live)[-rng.choice([3, 700]) :]), record(rng, f"{turn}-{step}")
                    if step % 10 == 0:
                        index.delete(live.pop(id)["id"])
                    elif step % 30 == 1:
                        live[index.add(**new)] = new
                    elif step % 10 == 2 or step % 50 == 5:
                        with suppress(ZeroDivisionError), index.transaction():
                            index.update(id, metadata={"title": "undone"})
                            index.delete(rng.choice(list(live)))
                            if rng.random() < 0.5:
                                index.delete_where({"size": 1})
                            raise ZeroDivisionError
                    else:
                        key = rng.choice(["title", "name", "size"])
                        value = rng.choice([None, new["metadata"].get(key, words(rng, 2))])
                        index.update(id, metadata={key: value}, label=new["label"])
                        merged = live[id]["metadata"] | {key: value}
                        live[id]["metadata"] = {key: one for key, one in merged.items() if one is not None}
                        live[id]["label"] = new["label"]
            index.verify()
            with Index(tmp_path / f"{turn}.db", store_text=store_text) as fresh:
                fresh.add_many(live.values())
                assert answers(index) == answers(fresh)


def test_a_commit_rebuilds_a_segment_once_however_many_titles_change(index, monkeypatch):
    index.add_many({"id": n, "text": "same", "metadata": {"title": "old"}} for n in range(50))
    rewrites, rewrite = [], SegmentWriter._rewrite
    monkeypatch.setattr(SegmentWriter, "_rewrite", lambda *given: rewrites.append(rewrite(*given)))
    with index.transaction():
        for n in range(0, 50, 2):
            with index.transaction():
                index.update(n, metadata={"title": "new"})
    assert len(rewrites) == 1
    assert (index.find("title:new").total, index.find("title:old").total) == (25, 25)
