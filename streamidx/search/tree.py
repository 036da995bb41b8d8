"""The query tree, which says what matches. Filters, required words and the search box all build it."""

from dataclasses import dataclass

from streamidx.arrays import I64, U8


@dataclass(slots=True)
class Phrase:
    """Tokens, as the index stores them, that follow one another. One token alone is a word."""

    tokens: tuple[str, ...]


@dataclass(slots=True, eq=False)
class AnyTerm:
    """Any of the terms with these ids. unions.py fills in `counts`."""

    ids: I64
    counts: U8 | None = None


@dataclass(slots=True)
class Marked:
    """The documents whose byte is not 0, by their numbers in the snapshot."""

    marks: U8


@dataclass(slots=True)
class Values:
    """A value in a metadata column from `low` up to, but not including, `high`. Both are keys of columns."""

    field: bytes
    low: bytes
    high: bytes


@dataclass(slots=True)
class Listed:
    """The documents with these numbers in the snapshot, which are sorted."""

    documents: I64


@dataclass(slots=True)
class Not:
    child: "Query"


@dataclass(slots=True)
class And:
    """Without children it matches every document."""

    children: tuple["Query", ...]


@dataclass(slots=True)
class Or:
    """Without children it matches none."""

    children: tuple["Query", ...]


Query = Phrase | AnyTerm | Marked | Values | Listed | Not | And | Or
