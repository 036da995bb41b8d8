"""From a query's text to its syntax tree. Any text parses: what is not syntax is words.

NOT and `-` bind tightest, then AND, then OR. Clauses that merely stand side by side bind last.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from streamidx.errors import LimitError

MOST_CHARACTERS = 10_000
MOST_WORDS = 1_000
MOST_PREFIXES = 32
MOST_DEPTH = 12


@dataclass(slots=True)
class Word:
    """What stands between spaces, or between quotes if `is_quoted`."""

    text: str
    field: str | None = None
    is_quoted: bool = False
    is_prefix: bool = False  # by its *
    is_last: bool = False  # Nothing follows, so it may be unfinished.


@dataclass(slots=True)
class Excluded:
    child: "Node"


@dataclass(slots=True)
class Group:
    """Clauses joined by "AND", by "OR", or by "" if they stand side by side."""

    operator: str
    children: list["Node"]


Node = Word | Excluded | Group

_QUOTES = '"“”„«»＂'
# A lone * is all documents, as in other engines. Two dashes begin an option's name, which is a word.
_TOKEN = re.compile(
    rf"(?P<minus>(?<![^\s(])-(?=[^\s)-]))?(?P<word>[^\s(){_QUOTES}]*)"
    rf"(?:[{_QUOTES}](?P<quoted>[^{_QUOTES}]*)[{_QUOTES}]|(?P<bracket>[()]))?"
)
_SYNTAX = re.compile(rf"[-(){_QUOTES}:*]|AND|OR|NOT")
_OPERATORS = ("AND", "OR", "NOT")


class _Token(NamedTuple):
    kind: str  # an operator, a bracket, or "word"
    word: Word  # an opening bracket has its field here


def parse(text: str, fields: Collection[str] = ()) -> Group:
    """`fields` are the names that may come before a colon."""
    if len(text) > MOST_CHARACTERS:
        raise LimitError(f"the query is over the limit of {MOST_CHARACTERS:,} characters")
    if len(pieces := text.split()) > MOST_WORDS:
        raise LimitError(f"the query is over the limit of {MOST_WORDS:,} words")
    if not _SYNTAX.search(text):
        return Group("", [Word(piece, is_last=place == len(pieces)) for place, piece in enumerate(pieces, 1)])
    tokens = _with_operands(_balanced(list(_tokens(text, fields))))
    if sum(token.word.is_prefix for token in tokens) > MOST_PREFIXES:
        raise LimitError(f"the query is over the limit of {MOST_PREFIXES} words with a *")
    if tokens and tokens[-1].kind == "word":
        tokens[-1].word.is_last = not tokens[-1].word.is_quoted
    tree = _Parser(tokens).clauses(None, 0)
    # Stray quotes and brackets are words like other punctuation, and not an empty query, which matches all.
    return tree if "*" in text or any(words_of(tree)) else Group("", [Word(piece) for piece in pieces])


def has_syntax(text: str, fields: Collection[str] = ()) -> bool:
    """Whether the text means more than its words."""
    return any(
        token.kind in _OPERATORS or token.word.is_quoted or token.word.is_prefix or token.word.field
        for token in _with_operands(_balanced(list(_tokens(text, fields))))
    )


def words_of(node: Node, is_excluded: bool = False) -> Iterator[tuple[Word, bool]]:
    """Each word in order, and whether a match is to lack it."""
    if isinstance(node, Word):
        yield node, is_excluded
    elif isinstance(node, Excluded):
        yield from words_of(node.child, not is_excluded)
    else:
        for child in node.children:
            yield from words_of(child, is_excluded)


def _tokens(text: str, fields: Collection[str]) -> Iterator[_Token]:
    for match in _TOKEN.finditer(text):
        minus, word, quoted, bracket = match.groups()
        field, rest = _split_field(word, fields)
        opens = quoted is not None or bracket == "("
        if not rest and not opens:
            field, rest = None, word
        if minus and (rest or opens):
            yield _Token("NOT", Word("-"))
        if rest in _OPERATORS and not field and not minus:
            yield _Token(rest, Word(rest))
        elif rest.strip("*"):
            yield _Token("word", Word(rest.rstrip("*"), field, is_prefix=rest[-1] == "*"))
        if quoted is not None:
            yield _Token("word", Word(quoted, None if rest else field, is_quoted=True))
        elif bracket:
            yield _Token(bracket, Word("", None if rest else field))


def _split_field(word: str, fields: Collection[str]) -> tuple[str | None, str]:
    if ":" in word:
        for fold in (str, str.lower):
            for field in sorted(fields, key=len, reverse=True):
                if fold(word[: len(field) + 1]) == fold(field) + ":":
                    return field, word[len(field) + 1 :]
    return None, word


def _balanced(tokens: list[_Token]) -> list[_Token]:
    """Without the brackets that have no partner."""
    opened, lone = [], []
    for place, token in enumerate(tokens):
        if token.kind == "(":
            opened.append(place)
        elif token.kind == ")" and opened:
            opened.pop()
        elif token.kind == ")":
            lone.append(place)
    dropped = {*opened, *lone}
    return [token for place, token in enumerate(tokens) if place not in dropped]


def _with_operands(tokens: list[_Token]) -> list[_Token]:
    """An operator that lacks an operand is a word."""
    for place in reversed(range(len(tokens))):
        kind, word = tokens[place]
        if kind in _OPERATORS:
            has_right = place + 1 < len(tokens) and tokens[place + 1].kind in ("word", "(", "NOT")
            has_left = kind == "NOT" or (place > 0 and tokens[place - 1].kind in ("word", ")"))
            if not (has_left and has_right):
                tokens[place] = _Token("word", word)
    return tokens


class _Parser:
    """By recursive descent, over tokens that are known to be well formed."""

    def __init__(self, tokens: list[_Token]) -> None:
        self._left = [_Token(")", Word("")), *reversed(tokens)]

    def clauses(self, field: str | None, depth: int) -> Group:
        if depth > MOST_DEPTH:
            raise LimitError(f"the query is nested over the limit of {MOST_DEPTH} levels of brackets")
        children = []
        while not self._takes(")"):
            children.append(self._joined("OR", field, depth))
        return Group("", children)

    def _joined(self, operator: str, field: str | None, depth: int) -> Node:
        children: list[Node] = []
        while not children or self._takes(operator):
            children.append(
                self._joined("AND", field, depth) if operator == "OR" else self._one(field, depth)
            )
        return Group(operator, children) if len(children) > 1 else children[0]

    def _one(self, field: str | None, depth: int) -> Node:
        is_excluded = False
        while self._takes("NOT"):
            is_excluded = not is_excluded
        kind, word = self._left.pop()
        field = word.field or field
        node = self.clauses(field, depth + 1) if kind == "(" else replace(word, field=field)
        return Excluded(node) if is_excluded else node

    def _takes(self, kind: str) -> bool:
        return self._left[-1].kind == kind and bool(self._left.pop())
