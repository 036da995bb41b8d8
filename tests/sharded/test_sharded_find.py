import random

import pytest

from streamidx import Index
from streamidx.sharded import ShardedIndex
from tests.find import samples
from tests.find.brute_force import FIELDS, written


@pytest.mark.parametrize("analyzer", ["standard", "english"])
def test_find_equals_that_of_one_index(client, folder, path, analyzer):
    rng, settings = random.Random(analyzer), {"analyzer": analyzer, "fields": FIELDS}
    with ShardedIndex(folder, 3, client=client, **settings) as sharded, Index(path, **settings) as single:
        for size in (7, 130):
            documents = [samples.document(rng, rng.randrange(300)) for _ in range(size)]
            for index in (sharded, single):
                index.add_many(documents)
                index.delete(documents[0].id)
            for _ in range(20):
                tree, options = samples.request(rng)
                # Each shard has its own clock, and decides alone which of its lists overlap.
                options["sort"] = [name for name in options["sort"] if "_added" not in name]
                options["distinct"] = None if options["distinct"] == "tags" else options["distinct"]
                options |= {name: rng.random() < 0.3 for name in ("prefix", "rerank")}
                options |= {
                    "include": ["snippet", "label"],
                    "scoring": rng.choice(["bm25", "bm25", "cosine"]),
                }
                text = written(tree)[1:-1]
                found, expected = sharded.find(text, **options), single.find(text, **options)
                for hit in expected.hits:
                    hit.score = pytest.approx(hit.score, rel=1e-9)
                assert found == expected, (text, options)
        id = single.find("hosue ca*").hits[0].id
        assert sharded.explain("hosue ca*", id, scoring="find") == single.explain(
            "hosue ca*", id, scoring="find"
        )
