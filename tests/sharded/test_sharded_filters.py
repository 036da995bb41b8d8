"""What a filter means, and whether it is refused, goes by the documents of all shards."""

from datetime import UTC, datetime, timedelta

import pytest

from streamidx.errors import InputError


def test_expire_by_a_field_and_dry_runs(sharded):
    now = datetime.now(UTC)
    ages = [{"ts": now - timedelta(days=days, hours=1)} for days in range(10)]
    sharded.add_many({"text": "word", "metadata": metadata} for metadata in [*ages, {}])
    assert sharded.delete_where({"ts": None}, dry_run=True) == 1
    assert sharded.expire(timedelta(days=7), by="ts", dry_run=True) == 3
    assert sharded.expire(timedelta(days=7), 6, by="ts", dry_run=True) == 5
    assert (sharded.expire(timedelta(days=7), by="ts"), len(sharded)) == (3, 8)


def test_a_filter_that_one_shard_refuses_deletes_on_none(sharded):
    sharded.add_many({"text": "word", "metadata": {"ts": ts}} for ts in ["2024-03-15", *"123456"])
    with pytest.raises(InputError, match="holds times"):
        sharded.delete_where({"ts": {"$lt": "7d"}})
    assert len(sharded) == 7


def test_a_field_on_one_shard_is_not_missing(sharded):
    sharded.add_many([{"text": "word", "metadata": {"year": 2020}}, *"abcdef"])
    assert sharded.review_filter({"year": {"$ne": 2020}}, deleting=True) == []
    with pytest.raises(InputError, match="Did you mean 'year'"):
        sharded.review_filter({"yaer": {"$ne": 2020}}, deleting=True)


def test_a_value_in_another_letter_case_is_pointed_out_unless_a_shard_has_it(sharded):
    sharded.add_many({"text": "word", "metadata": {"kind": kind}} for kind in ["games", *"abcdef"])
    assert sharded.review_filter({"kind": "sound"}) == []
    (remark,) = sharded.review_filter({"kind": "Games"})
    assert remark.endswith("Did you mean 'games'?")
    with pytest.raises(InputError, match="letter case"):
        sharded.review_filter({"kind": {"$ne": "Games"}}, deleting=True)
    sharded.add("word", metadata={"kind": "Games"})
    assert sharded.review_filter({"kind": {"$ne": "Games"}}, deleting=True) == []
