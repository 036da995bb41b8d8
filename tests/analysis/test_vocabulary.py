import random
from collections import Counter

import numpy as np
import pytest

from streamidx import kernels
from streamidx.analysis import vocabulary as module
from streamidx.analysis.counts import Terms
from streamidx.analysis.streams import count_stream, stream_of
from streamidx.analysis.vocabulary import Table, Vocabulary, find_term
from streamidx.arrays import U8
from streamidx.errors import InputError
from tests.analysis.reference import rows


@kernels.kernel
def _find_whole(table: Table, data: U8) -> int:
    return find_term(table, data, 0, len(data))


def find_one(table, word):
    return _find_whole(table, Terms.of([word]).data)


def words(count, seed):
    rng = random.Random(seed)
    return ["".join(rng.choices("ab\0é𠀀", k=rng.randrange(12))) for _ in range(count)]


@pytest.mark.parametrize("modes", [["interpreted"], ["compiled"], ["interpreted", "compiled"]])
def test_agrees_with_a_dict_while_it_grows(modes, monkeypatch):
    vocabulary, expected = Vocabulary(), {}
    for step, count in enumerate([0, 1, 9, 10, 300, 2000, 700]):
        monkeypatch.setattr(kernels, "mode", modes[step % len(modes)])
        batch = words(count, step)
        assert vocabulary.find(Terms.of(batch)).tolist() == [expected.get(word, -1) for word in batch]
        ids = vocabulary.intern(Terms.of(batch))
        assert ids.dtype == np.uint32
        assert ids.tolist() == [expected.setdefault(word, len(expected)) for word in batch]
        assert (len(vocabulary), vocabulary.terms.strings()) == (len(expected), list(expected))
        for word in words(100, 99):
            assert find_one(vocabulary.table, word) == expected.get(word, -1)


def test_terms_with_the_same_key_stay_apart(monkeypatch):
    monkeypatch.setattr(kernels, "mode", "interpreted")
    monkeypatch.setattr(module, "_key", lambda *_: module._LONG)
    batch = ["x" * 20, "x" * 21, "x" * 19 + "y", "y" + "x" * 19]
    assert Vocabulary().intern(Terms.of(batch * 2)).tolist() == [0, 1, 2, 3] * 2


def test_read_only_and_strided_input_is_copied(compiled):
    vocabulary, source = Vocabulary(), bytearray(b"redfoxden")
    vocabulary.intern(Terms.of(["fox"]))
    data = np.frombuffer(memoryview(source).toreadonly(), np.uint8)
    assert vocabulary.intern(Terms(data, np.arange(9)[::3], np.array([3, 6, 9], np.int32))).tolist() == [
        1,
        0,
        2,
    ]
    source[:] = bytes(9)
    assert vocabulary.terms.strings() == ["fox", "red", "den"]


def test_an_old_table_stays_safe_to_search(monkeypatch):
    monkeypatch.setattr(kernels, "mode", "interpreted")  # Here a read out of bounds raises.
    vocabulary = Vocabulary()
    vocabulary.intern(Terms.of(["red"]))
    old = vocabulary.table
    vocabulary.intern(Terms.of(["long" * 100]))
    assert (find_one(old, "red"), find_one(old, "long" * 100)) == (0, -1)


def test_counting_any_tokens(both_modes):
    # The last text has more distinct terms than the table first has room for.
    lists = [[], words(500, 1), ["", "two words", ""], ["x"] * 128, [], [chr(0x100 + n) for n in range(9000)]]
    counts = count_stream(stream_of(lists))
    assert rows(counts) == list(map(Counter, lists))
    assert counts.numbers.dtype == counts.counts.dtype == np.uint32
    assert count_stream(stream_of([])).rows == 0


@pytest.mark.parametrize("token", [3, b"red", "\ud800"])
def test_bad_tokens(token):
    with pytest.raises(InputError, match="tokens must be strings"):
        stream_of([[token]])


def test_a_stream_cut_short():
    with pytest.raises(InputError, match="end of a text"):
        count_stream(stream_of([["red"]])[:-1])
