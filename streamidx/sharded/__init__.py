"""One index over several files, each on a worker of a Dask cluster. docs/sharding.md explains it."""

from importlib.util import find_spec

from streamidx.errors import missing_extra

if find_spec("distributed") is None:
    raise missing_extra("a sharded index", "dask")

from streamidx.sharded.host import ShardError
from streamidx.sharded.index import ShardedIndex

__all__ = ["ShardError", "ShardedIndex"]
