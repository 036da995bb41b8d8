"""Rules of the design that import layers cannot state."""

import ast
import re
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "streamidx"
WAYS_IN = ("cli", "web", "ingest", "sharded", "sklearn", "langchain.py")


def sources():
    return {path.relative_to(PACKAGE): path.read_text("utf-8") for path in PACKAGE.rglob("*.py")}


def test_no_way_in_reaches_through_an_index():
    """A kind of Index with tables of its own, such as a shard, works with its own parts and lends none."""
    reaches = [
        f"{path}:{node.lineno}"
        for path, source in sources().items()
        if path.parts[0] in WAYS_IN
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Attribute) and node.attr in ("readers", "writer", "database")
        if ast.unparse(node) != "parsed.database"  # of a URL
        if ast.unparse(node.value) != "csv"
        and not (ast.unparse(node.value) == "self" and "(Index):" in source)
    ]
    assert reaches == []


def test_only_the_writer_guards_against_half_a_change():
    assert [path.name for path, source in sources().items() if ".changing(" in source] == ["writer.py"]


def test_every_table_of_an_index_comes_from_a_migration():
    assert [path for path, source in sources().items() if re.search(r"CREATE (TABLE|INDEX)", source)] == []
