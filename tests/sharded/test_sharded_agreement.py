"""What agreeing on one view costs, and that it holds whatever else goes on."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from distributed import Client

from streamidx import Index
from streamidx.errors import BusyError
from streamidx.sharded import ShardedIndex, cluster
from streamidx.sharded.routing import shard_of
from streamidx.sharded.shard import Shard
from tests.oracle import Fit, assert_top
from tests.sharded import questions

TEXTS = {str(n): f"common word{n} group{n % 3}" + " twice" * (n % 4) for n in range(20)}


def fill(index, texts=TEXTS):
    index.add_many({"id": id, "text": text} for id, text in texts.items())


def assert_exact(index, texts, query="common group1 word7 new"):
    assert_top(index.search(query, 50), Fit(texts).scores(query), 50)


def test_a_search_on_a_quiet_index_takes_one_round(client, folder, sharded, wire):
    fill(sharded)
    assert wire.cost(lambda: sharded.search("common"))[0] == 2
    assert wire.cost(lambda: sharded.search("common"))[0] == 1
    with ShardedIndex(folder, client=client) as other:
        assert wire.cost(lambda: other.search("common"))[0] == 1


def test_traffic_follows_the_changed_terms_and_not_the_vocabulary(sharded, wire):
    def after_adding(text):
        sharded.add(text, id="probe")
        return wire.cost(lambda: sharded.search("absent"))[1]

    after_adding("aa bb cc")
    small = after_adding("dd ee ff")
    whole = after_adding("dd ee ff " + " ".join(f"term{n}" for n in range(1500)))
    sharded.add(" ".join(f"term{n}" for n in range(1500)), id="keeps them")
    after_adding("aa bb cc")
    assert after_adding("dd ee ff") < small + 50
    assert whole > small + 1500 * len("term100")


def test_a_shard_that_numbers_its_terms_anew_keeps_the_agreed_counts(folder, sharded, wire):
    texts = TEXTS | {"long": " ".join(f"term{n}" for n in range(500))}
    fill(sharded, texts)
    assert_exact(sharded, texts)
    sharded.delete(7)
    del texts["7"]
    for number in range(3):
        with Index(folder / f"shard-00{number}.db") as shard:
            shard.repair()
    assert len(sharded) == len(texts)
    rounds, size = wire.cost(lambda: assert_exact(sharded, texts))
    _, quiet = wire.cost(lambda: assert_exact(sharded, texts))
    assert rounds == 2
    assert size < quiet + 500 * len("term100")


def test_a_moving_window_reuses_term_ids_and_forgets_old_terms(folder, sharded):
    for step in range(8):
        texts = {str(n): f"common s{step}w{n} s{step}w{n + 1} s{step}w{n % 3}" for n in range(20)}
        fill(sharded, texts)
        sharded.compact()
        assert_exact(sharded, texts, f"common s{step}w1 s{step}w7 s{step - 1}w2")
    assert sharded.stats().terms == 22
    remembered = sharded.cluster.read(lambda reading: reading.ask_all(questions.remembered_terms))
    assert max(remembered) < 6 * 22


def test_an_agreement_that_reaches_only_some_shards_is_made_good(sharded):
    fill(sharded)
    assert_exact(sharded, TEXTS)
    sharded.add("new common", id="new")
    with sharded.cluster.located() as shards:
        agreement = cluster._exchange(shards)
        shards.broadcast({1: partial(Shard.answer, job=None, agreement=agreement)})
    assert_exact(sharded, TEXTS | {"new": "new common"})


def test_a_commit_between_offer_and_answer_starts_the_exchange_again(folder, sharded, monkeypatch):
    fill(sharded)
    agree, left = cluster.agree, dict(TEXTS)

    def agree_too_late(offers):
        if left.pop("7", None):
            with Index(folder / f"shard-00{shard_of('7', 3)}.db") as shard:
                shard.delete(7)
        return agree(offers)

    monkeypatch.setattr(cluster, "agree", agree_too_late)
    hits = sharded.search("common word7", 50)
    assert len(left) == len(TEXTS) - 1
    assert_top(hits, Fit(left).scores("common word7"), 50)


def test_beside_a_second_client_a_search_sees_whole_batches_and_all_that_were_acknowledged(
    client, folder, sharded
):
    batches = [{f"{b}-{n}": f"common batch{b} " + "word " * n for n in range(4)} for b in range(12)]
    acknowledged, seen = [], []

    def write():
        with ShardedIndex(folder, client=client.scheduler.address) as other:
            for batch in batches:
                fill(other, batch)
                acknowledged.append(batch)

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        while not writing.done():
            seen.append((len(acknowledged), sharded.search("common word batch0", 100)))
        writing.result()
    seen.append((len(batches), sharded.search("common word batch0", 100)))
    for least, hits in {(least, len(hits)): (least, hits) for least, hits in seen}.values():
        assert len(hits) % 4 == 0 and len(hits) >= 4 * least
        texts = {id: text for batch in batches[: len(hits) // 4] for id, text in batch.items()}
        assert_top(hits, Fit(texts).scores("common word batch0"), 100)


def test_the_lock_keeps_others_waiting_and_ends_with_its_client(client, folder, sharded):
    other = Client(client.scheduler.address, set_as_default=False)
    lock = ShardedIndex(folder, client=other).cluster.writing()
    with ShardedIndex(folder, client=client, timeout=0.05) as impatient:
        lock.__enter__()
        with pytest.raises(BusyError, match=r"0\.05 seconds"):
            impatient.add("refused")
    closing = threading.Timer(0.05, other.close)
    closing.start()
    sharded.add("accepted")
    closing.join()
    assert [document.text for document in sharded.documents()] == ["accepted"]
