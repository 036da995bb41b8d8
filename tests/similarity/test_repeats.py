"""`skip_duplicates` does what fitting anew for every document would."""

import json
import subprocess

import numpy as np
import pytest

from streamidx import Document, Index, InputError, Weighting, kernels
from streamidx.ingest.funnel import Funnel
from streamidx.segments.batch import Batch
from tests.cli.running import COMMAND, error, printed, run
from tests.oracle import Fit, zipf_texts

STORY = "the council voted on tuesday to close the old harbour bridge for repairs until next spring"
OTHER = "heavy snow delayed every train between the two cities this morning"


def original_of(live, id, text, threshold, weighting):
    """By brute force. `live` is in order of arrival."""
    if live.get(id) == text:
        return None
    scores = Fit({**live, id: text}, weighting).scores(text)
    close = {other: round(score, 11) for other, score in scores.items() if other != id and score > 0}
    best = max(close, key=close.get, default=None)
    return best if best and close[best] >= threshold - 1e-9 else None


@pytest.mark.parametrize(
    ("threshold", "weighting", "mode"),
    [
        (0.8, None, "compiled"),
        (0.5, Weighting(idf="textbook", max_df=0.4), "compiled"),
        (1, Weighting(idf="classic"), "compiled"),
        (0.7, None, "interpreted"),
    ],
)
def test_what_is_skipped_equals_brute_force_in_batches_of_any_size(
    path, tiny_sizes, monkeypatch, threshold, weighting, mode
):
    rng, skipped = np.random.default_rng(1), 0
    pool = zipf_texts(rng, 60, words=80, longest=10)
    live = {f"old{n}": text for n, text in enumerate(zipf_texts(rng, 270, words=40, longest=6))}
    with Index(path, store_text=threshold != 1, cache_mb=1) as index:
        index.add_many(Document(id, text) for id, text in live.items())
        monkeypatch.setattr(kernels, "mode", mode)
        for size in (1, 25, 1, 1, 3, 30, 1, 12):
            documents = [
                Document(str(rng.integers(50)), " ".join(w for w in text.split() if rng.random() > 0.1))
                for text in rng.choice(pool, size)
            ]
            originals = []
            for new in documents:
                originals.append(
                    original_of(live, new.id, new.text, threshold, weighting or Weighting("log"))
                )
                if originals[-1] is None and live.get(new.id) != new.text:
                    live.pop(new.id, None)
                    live[new.id] = new.text
            how = {"skip_duplicates": threshold, "weighting": weighting}
            if size == 1:
                assert index.add(new.text, id=new.id, **how) == (originals[0] or new.id)
            else:
                assert index.add_many(documents, **how) == originals.count(None)
            assert [document.id for document in index.documents()] == list(live)
            gone = [str(id) for id in rng.choice(list(live), 5)]
            index.delete(*gone)
            live = {id: text for id, text in live.items() if id not in gone}
            skipped += size - originals.count(None)
        index.verify()
    assert 0 < skipped < 70


@pytest.mark.parametrize("idf", ["smooth", "di", "igm"])
def test_new_words_keep_a_text_from_being_a_repeat(path, idf):
    with Index(path, weighting=Weighting(idf=idf)) as index:
        index.add("Acme Holdings", id="acme", label="firm")
        assert index.add("Zyxwv Quantum Acme Holdings", id="new", skip_duplicates=0.9) == "new"
        assert index.add("ACME holdings.", skip_duplicates=0.9) == "acme"


def test_a_document_does_not_repeat_itself_and_a_skip_changes_nothing(index):
    index.add_many([Document("a", STORY), Document("twin", STORY), Document("b", OTHER)])
    assert index.add(STORY, id="twin", label="kept", skip_duplicates=0.9) == "twin"
    assert index.add(OTHER + " again", id="b", skip_duplicates=0.8) == "b"
    generation = index.stats().generation
    assert index.add(STORY, id="b", skip_duplicates=0.9) == "a"
    assert (index.get("twin").label, index.get("b").text) == ("kept", OTHER + " again")
    assert index.stats().generation == generation


def test_a_transactions_own_writes_count_and_texts_without_words_are_kept(index):
    with index.transaction():
        first = index.add(STORY, skip_duplicates=0.9)
        assert index.add(STORY, skip_duplicates=0.9) == first
        index.delete(first)
        assert index.add_many([STORY, "", "", STORY], skip_duplicates=0.9) == 3


@pytest.mark.parametrize("threshold", [0, 90, True, "0.9", float("nan")])
def test_a_threshold_that_is_no_cosine_is_refused(index, threshold):
    with pytest.raises(InputError, match="skip_duplicates must be"):
        index.add_many([STORY], skip_duplicates=threshold)
    assert len(index) == 0


def test_the_funnel_answers_with_the_originals_id(index):
    batch = Batch()
    for text in (STORY, OTHER, STORY):
        batch.append(text)
    with Funnel(index, skip_duplicates=0.9) as funnel:
        first, second, third = funnel.submit(batch).result()
    assert first == third != second and len(index) == 2


def write(file, rows):
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))


def texts_in(path):
    with Index(path) as index:
        return sorted(document.text for document in index.documents())


def test_add_counts_what_it_skips_and_says_why(path, tmp_path):
    write(
        file := tmp_path / "feed.jsonl", [{"id": n, "text": t} for n, t in enumerate([STORY, OTHER, STORY])]
    )
    result = run("add", path, file, "--skip-duplicates", 0.9)
    assert "2 added, 0 replaced, 0 unchanged, 1 skipped as duplicates" in result.stdout
    assert "feed.jsonl, line 3: skipped, 1.000 like '0'" in result.stderr
    assert (
        printed("add", path, file, "--skip-duplicates", 0.9).items() >= {"unchanged": 2, "skipped": 1}.items()
    )
    assert "--skip-duplicates" in error("add", path, file, "--skip-duplicates", 90)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([STORY, OTHER], [STORY + " too", OTHER]),
        ([{"id": 1, "text": STORY}], [{"id": 2, "text": STORY}]),
        (
            [{"id": 1, "text": STORY}, {"id": 2, "text": OTHER}],
            [{"id": 1, "text": OTHER}, {"id": 2, "text": STORY}],
        ),
        (
            [{"id": 1, "text": STORY}, {"id": 2, "text": OTHER}],
            [{"id": 1, "text": STORY}, {"id": 2, "text": STORY}],
        ),
    ],
    ids=["edited", "renumbered", "swapped", "now a repeat"],
)
def test_a_changed_file_gives_what_a_fresh_index_would(path, tmp_path, before, after):
    for rows in (before, after):
        write(file := tmp_path / "feed.jsonl", rows)
        run("add", path, file, "--skip-duplicates", 0.8, "--prune")
    assert texts_in(path) == sorted({row if isinstance(row, str) else row["text"] for row in after})


def test_the_daemon_skips_and_logs(path):
    lines = f"{STORY}\n{OTHER}\n{STORY}!\n"
    command = [*COMMAND, "daemon", path, "--stdin", "--no-http", "--skip-duplicates", "0.9"]
    log = subprocess.run(command, input=lines, capture_output=True, text=True, check=True, timeout=120).stderr
    assert "skipped standard input, line 3: 1.000 like" in log and "1 skipped as duplicates" in log
    assert texts_in(path) == [OTHER, STORY]
