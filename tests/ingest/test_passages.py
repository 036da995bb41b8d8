import json
import random
import re
from pathlib import Path

import pytest

from streamidx import Index, InputError
from streamidx.ingest import loading
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.sources.pipe import Pipe
from tests.cli.running import run
from tests.ingest import samples
from tests.ingest.samples import read

pytestmark = pytest.mark.usefixtures("in_scratch")


def cut(name, content, words):
    rows, messages = read(name, content, passages=words)
    assert not messages
    return rows


def stored():
    with Index("x.db") as index:
        return {document.id: document.text for document in index.documents()}


def test_passages_cover_the_text_at_their_offsets_and_within_the_limit():
    rng = random.Random(3)
    for _ in range(100):
        pieces = ["fox ", "Owl. ", "\n", "\n\n", "\n# Part\n", "北京", "。", "é😀 ", "x" * 70, " "]
        text, words = "a" + "".join(rng.choices(pieces, k=rng.randrange(80))), rng.randrange(1, 12)
        rows = cut("a.md", text, words)
        assert all(text[metadata["start"] : metadata["end"]] == part for part, _, metadata, _ in rows)
        assert "".join("".join(row[0] for row in rows).split()) == "".join(text.split())
        assert all(len(re.findall("[北京]|fox|Owl|Part", row[0])) <= words for row in rows)


@pytest.mark.parametrize(
    ("text", "words", "passages"),
    [
        ("One two.\n\nThree four. Five six.", 5, ["One two.", "Three four. Five six."]),
        ("One two three. Four\nfive six seven.", 5, ["One two three.", "Four\nfive six seven."]),
        ("我爱北京。天安门很大！好", 7, ["我爱北京。", "天安门很大！好"]),
    ],
)
def test_cuts_fall_between_paragraphs_and_then_sentences(text, words, passages):
    assert [row[0] for row in cut("a.txt", text, words)] == passages


def test_a_passage_has_its_source_and_its_heading_or_page():
    rows = cut("a.md", "# Book\n\n## Roof\n\nMend it.\n\n## Door\n\nOil it.", 9)
    assert [(row[1], row[2]["source"], row[2]["heading"], row[2]["title"]) for row in rows] == [
        ("a.md#passage-1", "a.md", "Roof", "Book"),
        ("a.md#passage-2", "a.md", "Door", "Book"),
    ]
    rows = cut("a.pdf", samples.pdf("(One two. Three four.) Tj", "", "(Five.) Tj"), 3)
    assert [(row[0], row[2]["page"]) for row in rows] == [("One two.", 1), ("Three four.", 1), ("Five.", 3)]
    rows = cut("a.html", "<h1>Roof</h1>Mend it.<h2>Door</h2>Oil it.", 5)
    assert [row[2]["heading"] for row in rows] == ["Roof", "Door"]


def test_a_short_row_keeps_its_id_and_a_field_of_the_same_name():
    metadata = {"original_source": "wire", "source": "7", "start": 0, "end": 3}
    assert cut("a.csv", "id,text,source,label\n7,fox,wire,news\n", 5) == [("fox", "7", metadata, "news")]
    with pytest.raises(InputError, match="passages must be"):
        ReadOptions(passages=0)


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl"])
def test_a_changed_document_leaves_no_passage_behind(name):
    def add(text, *flags):
        Path(name).write_text(text if name == "a.txt" else json.dumps({"id": name, "text": text}))
        run("add", "x.db", name, *flags)
        return stored()

    assert add("One. Two. Three.") == {name: "One. Two. Three."}
    assert len(add("One. Two. Three.", "--passages", "1")) == 3
    assert add("One. Six.", "--passages", "1") == {f"{name}#passage-1": "One.", f"{name}#passage-2": "Six."}
    assert add("Ten.", "--passages", "1") == {name: "Ten."}


def test_all_passages_of_a_file_share_a_commit(monkeypatch):
    monkeypatch.setitem(loading.batches_of.__kwdefaults__, "most", 2)
    monkeypatch.setattr(loading, "BULK_DOCUMENTS", 2)
    sizes, deliver = [], loading.deliver
    monkeypatch.setattr(
        loading,
        "deliver",
        lambda t, batch, **rules: sizes.append(len(batch.documents)) or deliver(t, batch, **rules),
    )
    Path("a.txt").write_text("Fox. " * 9)
    run("add", "x.db", "a.txt", "--passages", "1")
    assert max(sizes) == len(stored()) == 9
    run("add", "x.db", "a.txt")
    assert list(stored()) == ["a.txt"]


def test_a_streams_passages_have_ids_of_their_own_and_are_replaced(index, sink):
    lines = [
        {"text": "One. Two."},
        {"id": "a", "text": "Old. Older. Oldest."},
        {"id": "a", "text": "Six. Ten."},
    ]
    Path("piped").write_text("\n".join(map(json.dumps, lines)))
    with open("piped", "rb") as file:
        sink.follow(Pipe(file.fileno(), ReadOptions(passages=1)))
    assert sorted(document.text for document in index.documents()) == ["One.", "Six.", "Ten.", "Two."]


def test_a_row_that_replaces_a_longer_one_of_its_own_file_leaves_no_passage_behind():
    Path("a.csv").write_text("id,text\n1,One. Two. Three.\n1,Four. Five.\n2,Six. Seven.\n2,Eight.\n")
    run("add", "x.db", "a.csv", "--passages", "1")
    assert stored() == {"1#passage-1": "Four.", "1#passage-2": "Five.", "2": "Eight."}
