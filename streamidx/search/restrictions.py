"""The options `where`, `require` and `exclude` as query trees."""

from streamidx.errors import InputError
from streamidx.search.options import Options
from streamidx.search.tree import And, Not, Phrase, Query
from streamidx.segments.reader import Reader


def restrictions(reader: Reader, options: Options) -> list[Query]:
    """What a hit must match."""
    parts = [phrase(reader, "require", text) for text in options.require]
    parts += [Not(phrase(reader, "exclude", text)) for text in options.exclude]
    if options.where is not None:
        from streamidx.search import filters

        parts.append(filters.parse(options.where, reader))
    return parts


def phrase(reader: Reader, option: str, text: str) -> Query:
    analyzer = reader.analyzer
    if not (tokens := analyzer.phrase(text)):
        raise InputError(f"{option} {text!r} has no word in it")
    if reader.snapshot.settings.store_text:
        return Phrase(tuple(tokens))
    if not analyzer.is_word(text):
        reader.need_text(f"the phrase {text!r}")
    return And(tuple(Phrase((term,)) for term in analyzer(text)))
