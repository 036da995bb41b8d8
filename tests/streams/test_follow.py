import os
import random
import subprocess
import sys
from itertools import islice

import pytest

from streamidx import Analyzer, Index, InputError, StreamidxError
from streamidx.streams import follower, percolator
from streamidx.streams.follower import Follower

STEMS = [
    "run",
    "runn",
    "walk",
    "cat",
    "café",
    "cafe",
    "the",
    "a",
    "os",
    "path",
    "pan",
    "北京",
    "大学",
    "京大",
]
ENDINGS = ["", "", "", "s", "ing", "ed", "er"]


def drained(feed):
    found = feed.poll()
    while feed.is_behind:
        found += feed.poll()
    return found


def pairs(matches):
    return [(match.hit.id, match.name) for match in matches]


def word(rng, eras):
    """Most words belong to an era, so that the vocabulary turns over."""
    if rng.random() < 0.4:
        return rng.choice(STEMS) + rng.choice(ENDINGS)
    return f"w{rng.choice(eras)}x{rng.choice('bcdfg')}{rng.choice(ENDINGS[2:5])}"


def query(rng, depth=0):
    def one():
        return word(rng, range(5))

    kind = rng.randrange(7 if depth == 2 else 12)
    if kind < 7:
        prefix = one()[: rng.randint(2, 7)] + "*"
        return [
            one(),
            one(),
            prefix,
            f'"{one()} {one()}"',
            f"title:{one()}",
            f"{one()}.{prefix}",
            "title:w*",
        ][kind]
    form = ["{} {}", "{} OR {}", "{} -{}", "({}) AND ({})", "NOT ({} {})"][kind - 7]
    return form.format(query(rng, depth + 1), query(rng, depth + 1))


@pytest.mark.parametrize(
    ("analyzer", "store_text"),
    [
        ("standard", True),
        ("english", True),
        ("english", False),
        ("char", False),
        (Analyzer(ngram_range=(1, 2), synonyms={"cat": "pan"}), True),
    ],
    ids=["standard", "stems", "no text", "characters", "pairs"],
)
def test_it_matches_as_find_does_while_the_vocabulary_turns_over(
    path, tiny_sizes, monkeypatch, analyzer, store_text
):
    monkeypatch.setattr(follower, "_MOST_DOCUMENTS", 7)
    monkeypatch.setattr(percolator, "MOST_MATCHES", 5)
    rng = random.Random(int(os.environ.get("STREAMIDX_SEED", 1)))
    queries = {"all": ""} | {f"q{number}": query(rng) for number in range(40)}
    with Index(path, analyzer=analyzer, store_text=store_text) as index, Index(path, readonly=True) as other:
        wheres = [None, {"n": {"$gte": 1}}]
        feeds = [Follower(other.readers, queries, where, None) for where in wheres]
        owners, matched, is_reused = {}, set(), False
        for turn in range(10):
            eras, arrived = [turn // 2], []
            for _ in range(rng.randint(1, 3)):
                batch = [
                    {
                        "id": f"{turn}-{rng.randrange(30)}",
                        "text": " ".join(word(rng, eras) for _ in range(rng.randint(1, 9)))
                        + f" n{rng.random()}",
                        "metadata": {"n": rng.randrange(3)}
                        | ({"title": word(rng, eras)} if turn % 6 in (2, 3) else {}),
                    }
                    for _ in range(rng.choice([1, 4, 15]))
                ]
                index.expire(keep_last=15)
                if rng.random() < 0.4:
                    index.compact()
                index.add_many(batch)
                arrived += [document["id"] for document in batch]
            index.delete(rng.choice(arrived))
            if turn == 8 and store_text:
                index.reindex("english" if analyzer == "standard" else "standard", {"name": 1, "title": 2})
            new = [document.id for document in index.documents() if document.id in arrived]
            for feed, where in zip(feeds, wheres, strict=True):
                found = {
                    name: {
                        hit.id
                        for hit in index.find(
                            text, 99, where=where, words="all", typos=False, include=()
                        ).hits
                    }
                    for name, text in queries.items()
                }
                expected = [(id, name) for id in new for name in queries if id in found[name]]
                assert pairs(drained(feed)) == expected
                matched.update(name for _, name in expected)
            with index.readers.open() as reader:
                ids, terms = reader.sorted_terms()
                now = dict(zip(ids.tolist(), terms.strings(), strict=True))
            is_reused |= turn < 8 and any(owners.get(id, term) != term for id, term in now.items())
            owners = now
        assert is_reused and len(matched) > 15


def test_it_starts_at_the_call_and_gives_whole_hits(index):
    index.add("an old dog")
    feed = index.follow("dog")
    index.add_many(["a cat", {"id": "2", "text": "a dog", "metadata": {"n": 1}, "label": "pet"}])
    name, hit, _ = next(feed)
    assert (name, hit.id, hit.text, hit.metadata, hit.label) == ("dog", "2", "a dog", {"n": 1}, "pet")


def test_every_cursor_resumes_without_gap_or_repeat(index):
    queries = {"d": "dog", "c": "cat", "any": ""}
    index.add_many({"id": id, "text": text} for id, text in enumerate(["dog cat", "eel", "cat", "cat dog"]))
    everything = list(islice(index.follow(queries, after=0), 9))
    assert [match.name for match in everything] == ["d", "c", "any", "any", "c", "any", "d", "c", "any"]
    for place, match in enumerate(everything, 1):
        resumed = Follower(index.readers, queries, None, match.cursor)
        assert resumed.cursor == match.cursor
        assert drained(resumed) == everything[place:]


def test_a_replacement_arrives_and_an_update_or_an_unchanged_document_does_not(index):
    index.add("dog", id="1")
    feed = Follower(index.readers, "dog", None, None)
    index.add("dog", id="1")
    index.update("1", metadata={"title": "dog"})
    assert drained(feed) == []
    index.add("big dog", id="1")
    assert pairs(drained(feed)) == [("1", "dog")]


def test_a_prefix_follows_the_stems_of_its_completions(path):
    with Index(path, analyzer="english") as index:
        feed = Follower(index.readers, "runni*", None, None)
        for id, text, expected in [("1", "run", 0), ("2", "running", 1), ("3", "run", 1)]:
            index.add(text, id=id)
            assert len(drained(feed)) == expected
        index.delete("2")
        index.add("runs")
        assert drained(feed) == []


def test_a_phrase_may_end_in_a_known_completion_that_never_ended_it_before(index):
    index.add("os " + " ".join(f"x pa{number}" for number in range(20)))
    feed = Follower(index.readers, "os.pa*", None, None)
    index.add_many([{"id": "1", "text": "os pa7"}, {"id": "2", "text": "pa7 os"}])
    assert pairs(drained(feed)) == [("1", "os.pa*")]


def test_it_waits_for_another_process(index, path):
    feed = index.follow({"dogs": "dog*"})
    code = f"import streamidx; streamidx.Index({str(path)!r}).add_many(['cat', 'doggy'])"
    with subprocess.Popen([sys.executable, "-c", code]):
        assert next(feed).hit.text == "doggy"


def test_a_consumer_that_pauses_holds_no_read_open(index, path):
    index.add_many(["dog"] * 20)
    with Index(path, readonly=True) as other, Index(path, timeout=0) as writer:
        feed = other.follow("dog", after=0)
        next(feed)
        writer.add("dog")
        writer.compact()
        assert os.path.getsize(f"{path}-wal") == 0
        assert len(list(islice(feed, 20))) == 20


def test_closing_the_index_ends_it(index):
    feed = index.follow("dog")
    index.close()
    with pytest.raises(StreamidxError, match="closed"):
        next(feed)


@pytest.mark.parametrize(
    ("queries", "options", "message"),
    [
        (["dog"], {}, "a mapping"),
        ({}, {}, "one or more"),
        ({"a": "dog", "b": 5}, {}, "query 'b': .* must be a string"),
        ({"a": "dog", "b": "x " * 2000}, {}, "query 'b': .* limit"),
        (dict.fromkeys(range(100_001), "x"), {}, "limit of 100,000"),
        ("dog", {"after": -1}, "whole number"),
        ("dog", {"after": 1}, "another index"),
        ("dog", {"where": {"n": {"$near": 1}}}, "unknown filter operator"),
    ],
    ids=range(8),
)
def test_bad_arguments_are_refused_at_the_call(index, queries, options, message):
    with pytest.raises(InputError, match=message):
        index.follow(queries, **options)
