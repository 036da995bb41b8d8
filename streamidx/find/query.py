"""From a query's text to the tree of what matches, in one snapshot."""

from collections.abc import Iterator

from streamidx.find import syntax
from streamidx.find.lexicon import Lexicon
from streamidx.find.meanings import NOTHING, Meaning, Meanings, is_nothing, joined
from streamidx.find.occurrences import without_phrases
from streamidx.find.request import Request
from streamidx.find.syntax import Excluded, Group, Node, Word
from streamidx.search import collectors
from streamidx.search.tree import And, Not, Or, Query
from streamidx.segments.reader import Reader


def matching_query(
    reader: Reader, text: str, words: str = "all", typos: bool = False, prefix: bool = False
) -> Query:
    """What `find` would match, without ranking. The tree holds for the reader's snapshot only."""
    interpretation = Interpretation(Lexicon(reader), Request(text, words=words, typos=typos, prefix=prefix))
    query = interpretation.query(words == "any")
    is_relaxed = words == "auto" and interpretation.can_relax and not collectors.count(reader, [query])
    return interpretation.query(True) if is_relaxed else query


class Interpretation:
    """A query as one snapshot understands it. `weights` are by section."""

    __slots__ = ("_by_word", "_has_lists", "lexicon", "meanings", "sections", "tree", "wanted", "weights")

    def __init__(self, lexicon: Lexicon, request: Request) -> None:
        fields = request.field_weights(lexicon.reader.snapshot.settings.fields)
        self.lexicon, self.weights = lexicon, [1.0, *fields.values()]
        self.tree = syntax.parse(request.query, fields)
        meanings = Meanings(lexicon, self.weights, request.prefix, request.typos)
        self.sections = meanings.sections
        self.meanings = meanings.of(list(syntax.words_of(self.tree))) if self.tree.children else []
        self._has_lists = meanings.has_lists
        self.wanted = [meaning for meaning in self.meanings if not meaning.is_excluded]
        self._by_word = {id(meaning.word): meaning for meaning in self.meanings}

    @property
    def can_relax(self) -> bool:
        return sum(len(meaning.expansions) for meaning in self.wanted) > 1

    def query(self, any_word: bool) -> Query:
        """A query of nothing but stop words matches nothing, though an empty one matches all."""
        if self.wanted and all(meaning.every is None for meaning in self.wanted):
            return NOTHING
        query = self._query(self.tree, any_word) or And(())
        return without_phrases(self.lexicon.reader, query) if self._has_lists else query

    def corrections(self) -> dict[str, str]:
        return {
            meaning.word.text.strip(".,;:!?'"): expansion.correction
            for meaning in self.wanted
            for expansion in meaning.expansions
            if expansion and expansion.correction
        }

    def ignored(self, any_word: bool) -> list[str]:
        """Stop words, and where any word will do, those that no document has."""
        unknown = (
            [word for word in self._loose_words(self.tree) if self._is_unknown(word)] if any_word else []
        )
        idle = [
            meaning.word.text
            for meaning in self.meanings
            if (meaning.every is None and not any(meaning.expansions)) or meaning.word in unknown
        ]
        return [text for text in dict.fromkeys(idle) if text.strip()]

    def _is_unknown(self, word: Word) -> bool:
        meaning = self._by_word[id(word)]
        return is_nothing(meaning.some) and not any(one and len(one.ids()) for one in meaning.expansions)

    def _loose_words(self, node: Node) -> Iterator[Word]:
        if isinstance(node, Word) and not node.is_quoted:
            yield node
        elif isinstance(node, Group) and node.operator != "AND":
            for child in node.children:
                yield from self._loose_words(child)

    def _query(self, node: Node, any_word: bool) -> Query | None:
        if isinstance(node, Word):
            meaning: Meaning = self._by_word[id(node)]
            return meaning.some if any_word and not node.is_quoted else meaning.every
        if isinstance(node, Excluded):
            child = self._query(node.child, False)
            return child and Not(child)
        clauses = node.children if node.operator else list(_side_by_side(node))
        found = [(clause, query) for clause in clauses if (query := self._query(clause, any_word))]
        if not found:
            return None
        if node.operator or not any_word:
            return joined(Or if node.operator == "OR" else And, [query for _, query in found])
        bound = [query for clause, query in found if _binds(clause)]
        loose = [query for clause, query in found if not _binds(clause)]
        # Beside something that must be there, loose words only add to the score.
        if loose and not any(_binds(clause) and _asks_for_a_word(clause) for clause, _ in found):
            bound.append(joined(Or, loose))
        return joined(And, bound)


def _side_by_side(group: Group) -> Iterator[Node]:
    for child in group.children:
        yield from _side_by_side(child) if isinstance(child, Group) and not child.operator else (child,)


def _binds(node: Node) -> bool:
    if isinstance(node, Group):
        return node.operator == "AND"
    return isinstance(node, Excluded) or node.is_quoted


def _asks_for_a_word(node: Node) -> bool:
    return not all(is_excluded for _, is_excluded in syntax.words_of(node))
