"""`update` and `reindex`, and the `terms` view that plain SQL reads."""

import random
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from bench.scenarios.crashes import frequent_merges
from bench.scenarios.daemons import daemon, wait_until
from streamidx import Analyzer, Index, InputError, NotFoundError, StreamidxError
from streamidx.maintenance import bulk, reindex
from tests.cli.running import error, printed, run
from tests.faults.children import Child, die
from tests.oracle import Fit, assert_top
from tests.store.format_1_files import unpack

TEXTS = {"a": "Dogs ran home", "b": "A dog runs", "c": "Cats were running", "d": "hepatitis B"}


def fill(index):
    index.add_many(
        {"id": id, "text": text, "metadata": {"author": f"Ann {id}"}} for id, text in TEXTS.items()
    )


def field_tokens(index):
    with index.readers.open() as reader:
        return dict(zip(index.fields, reader.snapshot.manifest.tokens[1:], strict=True))


@pytest.mark.parametrize("store_text", [True, False])
def test_updates_among_other_writes_agree_with_a_plain_model(path, store_text):
    rng, model = random.Random(0), {}
    with frequent_merges(), Index(path, store_text=store_text) as index, Index(path, readonly=True) as other:
        for step in range(70):
            id = f"d{rng.randrange(12)}"
            if id not in model or rng.random() < 0.15:
                model.pop(id, None)
                model[id] = [f"red w{step} w{step % 5}", {}, None]
                index.add(model[id][0], id=id)
                continue
            added = index.get(id).added
            changes = {rng.choice(("title", "name", "year")): rng.choice((None, 7, f"red t{step}"))}
            relabelled = {"label": rng.choice((None, "x", "y"))} if rng.random() < 0.5 else {}
            index.update(id, metadata=changes, **relabelled)
            model[id][1] = {
                key: value for key, value in (model[id][1] | changes).items() if value is not None
            }
            model[id][2] = relabelled.get("label", model[id][2])
            other.verify()
            assert other.get(id).added == added
            assert [(d.id, d.metadata, d.label) for d in other.documents()] == [
                (id, metadata, label) for id, (_, metadata, label) in model.items()
            ]
            assert other.labels() == Counter(label for *_, label in model.values() if label)
            sevens = {id for id, (_, metadata, _) in model.items() if metadata.get("year") == 7}
            assert {hit.id for hit in other.search("red", 99, where={"year": 7})} == sevens
            titles = [str(metadata.get("title", "")) for _, metadata, _ in model.values()]
            assert field_tokens(other)["title"] == len(" ".join(titles).split())
        assert_top(
            other.search("red w1"), Fit({id: row[0] for id, row in model.items()}).scores("red w1"), 10
        )


def test_an_update_in_a_transaction_is_part_of_it_and_a_bad_one_does_no_harm(index):
    with index.transaction():
        index.add("red fox", id="a", metadata={"title": "one"})
        index.update("a", metadata={"title": "two words"}, label="x")
        with pytest.raises(KeyError), index.transaction():
            index.update("a", metadata={"title": "undone at once"}, label=None)
            raise KeyError
        with pytest.raises(NotFoundError):
            index.update("b", label="x")
        for bad in ({"metadata": {"size": float("nan")}}, {"metadata": [1]}, {"label": ""}):
            with pytest.raises(InputError):
                index.update("a", **bad)
        with pytest.raises(StreamidxError, match="inside a transaction"):
            index.reindex()
    assert (index.get("a").metadata, index.labels()) == ({"title": "two words"}, {"x": 1})
    generation = index.stats().generation
    index.update("a", metadata={"absent": None}, label="x")
    assert (field_tokens(index)["title"], index.stats().generation) == (2, generation)
    index.verify()


def test_a_correction_reaches_a_warm_classifier(index):
    index.add_many([{"id": "a", "text": "red fox", "label": "x"}, {"text": "owl", "label": "y"}])
    assert index.classify("fox").label == "x"
    index.update("a", label="z")
    assert (index.classify("fox").label, index.class_terms("z")[0][0] in ("red", "fox")) == ("z", True)


@pytest.mark.parametrize("store_text", [True, False])
def test_neither_a_backup_nor_a_compacted_file_holds_what_was_deleted_or_replaced(path, store_text):
    secret = {"title": "zqxtitle", "zqxkey": ["zqxvalue"], "nested": {"zqxinner": 1}}
    with Index(path, store_text=store_text) as index:
        index.add_many({"id": n, "text": f"common w{n}", "metadata": {"title": "plain"}} for n in range(200))
        index.add("the zqxword", id="zqxid", metadata=secret, label="zqxlabel")
        for id in ("updated", "replaced"):
            index.add("common", id=id, metadata=secret, label="zqxlabel")
        index.add_many(f"common x{n}" for n in range(200))
        index.delete("zqxid")
        index.update("updated", metadata=dict.fromkeys(secret), label=None)
        index.add("common", id="replaced")
        index.backup(copy := path.with_name("copy.db"))
    assert b"zqx" in path.read_bytes()
    with Index(path) as index:
        index.compact()
    for file in (copy, path):
        assert b"zqx" not in file.read_bytes()
        with Index(file, readonly=True) as index:
            index.verify()


def test_reindexing_changes_the_terms_for_every_handle_and_nothing_else(index, path):
    fill(index)
    index.delete(index.add("gone"))
    before = list(index.documents())
    with Index(path, readonly=True) as reading, Index(path) as writing:
        assert [hit.id for hit in reading.search("dog")] == [hit.id for hit in writing.search("dog")] == ["b"]
        with reading.readers.open() as earlier:
            index.reindex("english", {"author": 2})
            assert earlier.ids(next(earlier.scan())[0]) == list(TEXTS)
        assert list(reading.documents()) == before
        writing.add("Running dogs", id="e")
        truth = Fit(TEXTS | {"e": "Running dogs"}, analyzer=Analyzer("english")).scores("dogs run")
        for handle in (index, reading, writing):
            assert_top(handle.search("dogs run"), truth, 10)
            assert (handle.analyzer.name, list(field_tokens(handle))) == ("english", ["author"])
    index.verify()
    with pytest.raises(InputError, match="reindex"):
        Index(path, analyzer="standard")


def test_reindexing_moves_an_old_file_to_the_new_token_rules(path):
    with Index(unpack("1-text", path)) as index:
        assert index.df("c++") == 0
        index.reindex()
        assert (index.df("c++") > 0, index.analyzer) == (True, Analyzer("english"))


def test_a_killed_or_refused_reindex_changes_nothing(index, path, monkeypatch):
    fill(index)
    monkeypatch.setattr(reindex, "check_count", lambda *_: die())
    (child := Child(lambda: index.reindex("char"))).process.join()
    for bad in ({"analyzer": "klingon"}, {"fields": {"title": -1}}):
        with pytest.raises(InputError):
            index.reindex(**bad)
    assert (child.process.exitcode, index.stats().analyzer, index.df("dogs")) == (-9, "standard", 1)
    index.verify()
    with Index(":memory:", store_text=False) as bare, pytest.raises(InputError, match="store_text=False"):
        bare.reindex()


def test_a_running_daemon_and_its_sources_carry_on_after_a_reindex(index, path):
    (notes := path.with_name("notes")).mkdir()
    (notes / "a.txt").write_text("Cats")
    (log := path.with_name("log.jsonl")).write_text('{"text": "Dogs"}\n')
    run("add", path, notes)
    for count in (3, 4):
        with daemon(path, "--tail", log.name, "--no-http"):
            wait_until(lambda: index.search("Dogs"))
            assert printed("reindex", path, "--analyzer", "english")["analyzer"] == "english"
            with log.open("a") as file:
                file.write(f'{{"text": "Dogs w{count}"}}\n')
            wait_until(lambda: index.df(f"w{count}"))  # noqa: B023
            assert (len(index), index.df("dog")) == (count, count - 1)
    (notes / "a.txt").rename(notes / "b.txt")
    assert printed("add", path, notes, "--prune")["removed"] == index.df("cat") == 1


def test_fixed_columns_outlast_a_reindex(path):
    from streamidx.sklearn import StreamingTfidfVectorizer

    vectorizer = StreamingTfidfVectorizer(n_features=8, path=path).partial_fit(["red fox", "ant den"])
    before = vectorizer.transform(["den red"]).toarray()
    with Index(path) as index:
        index.reindex(fields={})
    for same in (vectorizer, StreamingTfidfVectorizer(n_features=8, path=path)):
        assert (same.transform(["den red"]).toarray() == before).all()


def test_the_commands(path):
    row = '{"id": "a", "text": "red", "draft": true, "author": "Ann Lee"}'
    run("add", path, "-", "--field", "author=2", "--field", "title", "--cache-mb", 8, input=row)
    assert printed("stats", path)["fields"] == {"author": 2, "title": 1}
    flags = ("--set", "year=2021", "--set", "zip=01234", "--unset", "draft", "--metadata", '{"author": null}')
    changed = printed("update", path, "a", *flags, "--label", "x")
    assert (changed["metadata"], changed["label"]) == ({"year": 2021, "zip": "01234"}, "x")
    assert (
        printed("update", path, "a", "--no-label") == changed | {"label": None} == printed("get", path, "a")
    )
    assert printed("reindex", path, "--field", "zip")["fields"] == {"zip": 1}
    assert printed("reindex", path, "--no-fields")["fields"] == {}
    for arguments, cause in [
        (("update", path, "b", "--label", "x"), "no document has the id 'b'"),
        (("update", path, "a"), "give --set"),
        (("update", path, "a", "--set", "year"), "KEY=VALUE"),
        (("update", path, "a", "--metadata", "[1]"), "JSON object"),
        (("reindex", path, "--field", "title=heavy"), "not a number"),
        (("reindex", path, "--analyzer", "klingon"), "unknown analyzer"),
    ]:
        assert cause in error(*arguments)


def test_plain_sql_sees_any_term(path):
    awkward = [
        '"',
        "\\",
        '\\"',
        '","',
        "\\u0041",
        "\x03\x1f\x7f",
        "a\tb\nc",
        "ÿ",
        "\U0001f98a",
        "猫" * 9000,
        "'",
    ]
    synonyms = {f"w{n}": term for n, term in enumerate(awkward) if term[0] in "ÿ猫"}
    synonyms |= {f"w{n}": f"{term}q{n}" for n, term in enumerate(awkward) if term[0] not in "ÿ猫"}
    texts = [*synonyms, *(f"w0 é{'é' * (n % 7)}{n}" for n in range(3000))]
    with frequent_merges(), Index(path, analyzer=Analyzer("sklearn", synonyms=synonyms)) as index:
        index.add_many(({"id": n, "text": text} for n, text in enumerate(texts)), batch_size=1490)
        index.delete(*range(20, 30))
        expected = Counter(
            term for document in index.documents() for term in set(index.analyzer(document.text))
        )
    with closing(sqlite3.connect(path)) as plain:
        assert sorted(plain.execute("SELECT term, df FROM terms")) == sorted(expected.items())
        for term in synonyms.values():
            assert plain.execute("SELECT df FROM terms WHERE term = ?", (term,)).fetchall() == [
                (expected[term],)
            ]


def test_a_large_batch_is_checkpointed_while_the_next_is_read(index, path, monkeypatch):
    def texts():
        for number in range(3):
            assert len(index) == 2 * number
            index.add("fox")
            yield f"red{number}"

    monkeypatch.setattr(bulk, "LARGE_BYTES", 1)
    assert index.add_many(texts(), batch_size=1) == 3
    assert b"red2" in path.read_bytes()
    with index.database.locked() as connection:
        assert connection.execute("PRAGMA wal_autocheckpoint").fetchall() == [(1000,)]
