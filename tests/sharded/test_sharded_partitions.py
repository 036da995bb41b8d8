"""Adding Dask bags and dataframes."""

from functools import partial

import dask.bag
import dask.dataframe
import pandas as pd
import pytest

from streamidx import InputError
from streamidx.errors import BusyError
from streamidx.sharded import partitions
from streamidx.sharded.shard import Shard
from tests.oracle import Fit, assert_top


def test_a_bag_is_added_in_order_without_passing_through_the_client(sharded, wire):
    numbers = dask.bag.range(40, npartitions=5)
    bag = numbers.map(lambda n: {"id": n % 30, "text": f"common round{n // 30}"}).filter(
        lambda row: row["id"] != 3
    )
    assert wire.cost(lambda: sharded.add_many(bag)) == (0, 0)
    texts = {str(n % 30): f"common round{n // 30}" for n in range(10, 40) if n != 33}
    assert_top(sharded.search("common round1", 50), Fit(texts).scores("common round1"), 50)
    assert sharded.add_many(dask.bag.from_sequence(["twin"] * 6, npartitions=3)) == 6
    assert sharded.add_many(numbers.filter(lambda n: False)) == 0
    assert len(sharded) == 35


def test_a_dataframes_other_columns_become_metadata(sharded):
    frame = pd.DataFrame(
        {
            "Text": ["red fox", "red den", None],
            "id": [1, 2, 3],
            "label": ["a", None, "b"],
            "year": [2020.0, float("nan"), 1.5],
            "day": pd.to_datetime(["2020-01-02", None, None]),
        }
    ).set_index("id")
    assert sharded.add_many(dask.dataframe.from_pandas(frame, npartitions=2)) == 3
    assert [(d.id, d.text, d.label, d.metadata) for d in sharded.documents()] == [
        ("1", "red fox", "a", {"year": 2020, "day": "2020-01-02T00:00:00"}),
        ("2", "red den", None, {}),
        ("3", "", "b", {"year": 1.5}),
    ]
    with pytest.raises(InputError, match=r"partition 0, no column 'text' \(found: 'body'"):
        sharded.add_many(
            dask.dataframe.from_pandas(frame.rename(columns={"Text": "body"}).reset_index(drop=True))
        )


def test_a_bad_partition_is_named_with_what_was_committed(sharded):
    bag = dask.bag.from_sequence(["one", "two", "three", 4], npartitions=4)
    with pytest.raises(InputError, match=r"partition 3, document 1: .*first 2 documents were committed"):
        sharded.add_many(bag)
    assert [document.text for document in sharded.documents()] == ["one", "two"]
    with pytest.raises(ZeroDivisionError):
        sharded.add_many(bag.map(lambda _: 1 / 0))


def test_a_retried_task_adds_nothing_twice(sharded):
    def write(name, first):
        records = ["no id", "no id", {"id": 1, "text": "old"}, {"id": 1, "text": "new"}]
        _, pieces = partitions._split(records, 0, 3, "prefix")
        with sharded.cluster.located() as shards:
            shards.scatter({n: partial(Shard.put, name=name, pieces=[(first, pieces[n])]) for n in pieces})
        return [(document.id, document.added) for document in sharded.documents()]

    once = write("task", 0)
    assert len(once) == 3
    assert write("task", 0) == once
    assert [id for id, _ in write("next task", 4)] == [id for id, _ in once]
    with pytest.raises(BusyError, match="overtaken"):
        write("task", 0)
