"""What `find` should give, worked out document by document with none of its code."""

import math
import re
from collections import Counter
from datetime import UTC, datetime
from functools import cache
from itertools import pairwise

FIELDS = {"title": 3.0, "tags": 1.5}
PLAIN = str.maketrans("éø", "eo")


@cache
def distance(one, other):
    """Optimal string alignment."""
    if not one or not other:
        return len(one + other)
    ways = [distance(one[1:], other) + 1, distance(one, other[1:]) + 1]
    ways.append(distance(one[1:], other[1:]) + (one[0] != other[0]))
    if len(one) > 1 and one[:2] == other[1::-1]:
        ways.append(distance(one[2:], other[2:]) + 1)
    return min(ways)


def items(value):
    return [item for item in (value if isinstance(value, list) else [value]) if item is not None]


def written(node):
    """A node is ("word" | "prefix" | "phrase", field, text), ("not", node), or (operator, nodes)."""
    kind, *parts = node
    if kind == "not":
        return ("NOT " if parts[0][0] == "not" or len(str(node)) % 2 else "-") + written(parts[0])
    if kind in ("AND", "OR", ""):
        return "(" + f" {kind} ".join(map(written, parts[0])) + ")"
    field, text = parts
    return f"{field}:" * bool(field) + {"word": "{}", "prefix": "{}*", "phrase": '"{}"'}[kind].format(text)


def wants_a_word(node, is_excluded=False):
    if node[0] == "not":
        return wants_a_word(node[1], not is_excluded)
    if node[0] in ("AND", "OR", ""):
        return any(wants_a_word(child, is_excluded) for child in node[1])
    return not is_excluded


class Corpus:
    def __init__(self, documents):
        self.documents = {document.id: document for document in documents}
        self.words = {
            id: {None: re.findall(r"\w+", one.text)}
            | {name: re.findall(r"\w+", " ".join(items(one.metadata.get(name)))) for name in FIELDS}
            for id, one in self.documents.items()
        }
        self.df = {
            name: Counter(word for own in self.words.values() for word in set(own[name]))
            for name in (None, *FIELDS)
        }

    def matches(self, node, any_word, is_excluded=False):
        kind = node[0]
        if kind == "not":
            return self.documents.keys() - self.matches(node[1], False, not is_excluded)
        if kind in ("word", "prefix", "phrase"):
            return self._leaf(*node, is_excluded)
        clauses = list(self._flat(node)) if not kind else node[1]
        found = [self.matches(clause, any_word, is_excluded) for clause in clauses]
        if kind == "OR":
            return set().union(*found)
        if not kind and any_word:
            binds = [clause[0] in ("phrase", "not", "AND") for clause in clauses]
            loose = [ids for ids, bound in zip(found, binds, strict=True) if not bound]
            found = [ids for ids, bound in zip(found, binds, strict=True) if bound]
            if loose and not any(b and wants_a_word(c) for b, c in zip(binds, clauses, strict=True)):
                found.append(set().union(*loose))
        return set(self.documents).intersection(*found)

    def _flat(self, node):
        for child in node[1]:
            yield from self._flat(child) if not child[0] else [child]

    def _leaf(self, kind, field, text, is_excluded):
        names = [field] if field else [None, *FIELDS]
        known = {word for name in names for word in self.df[name]}
        choices = [
            {
                word
                for word in known
                if word.translate(PLAIN)[: len(typed) if kind == "prefix" else None] == typed
            }
            for typed in text.split()
        ]
        if kind == "word" and not choices[0] and not is_excluded:
            edits = (len(text) >= 5) + (len(text) >= 9)
            choices = [{word for word in known if distance(word.translate(PLAIN), text) <= edits}]
        return {
            id
            for id, own in self.words.items()
            for name in names
            for at in range(len(own[name]) - len(choices) + 1)
            if all(own[name][at + i] in choice for i, choice in enumerate(choices))
        }

    def score(self, id, words):
        """For distinct words without accents."""
        total, size = 0.0, len(self.documents)

        def idf(df):
            return math.log(1 + (size - df + 0.5) / (df + 0.5))

        for name, weight in {None: 1, **FIELDS}.items():
            own, mean = self.words[id][name], sum(len(one[name]) for one in self.words.values()) / size
            at_half = 1.2 * (0.25 + 0.75 * len(own) / (max(mean, 3) if name else mean))
            brevity, parts = min(1, (3 / len(words)) ** 2), []
            for word in words:
                least = idf(max(df[word] for df in self.df.values()))
                factor = least + brevity * (idf(self.df[name][word]) - least)
                parts.append((factor * (brevity if name else 1), own.count(word)))
            if name:
                equal = [
                    i for i, one in self.documents.items() if " ".join(words) in items(one.metadata.get(name))
                ]
                parts.append(
                    (idf(len(equal)), items(self.documents[id].metadata.get(name)).count(" ".join(words)))
                )
            else:
                for pair in pairwise(words):
                    parts.append(
                        (0.3 * min(idf(self.df[None][w]) for w in pair), list(pairwise(own)).count(pair))
                    )
            total += weight * sum(factor * count / (count + at_half) for factor, count in parts)
        return total

    def values(self, id, name):
        document = self.documents[id]
        own = {"_id": id, "_label": document.label, "_added": document.added}
        return items(own[name] if name in own else document.metadata.get(name))

    def ordered(self, scores, sort, newest_first):
        arrived = [id for id in self.documents if id in scores][:: -1 if newest_first else 1]
        ids = sorted(arrived, key=lambda id: -scores[id])
        for field in reversed(sort):
            name, falls = field.lstrip("-"), field[0] == "-"
            keys = {id: [sort_key(value) for value in self.values(id, name)] for id in ids}
            present = sorted(
                (id for id in ids if keys[id]),
                key=lambda id: (max if falls else min)(keys[id]),
                reverse=falls,
            )
            ids = present + [id for id in ids if not keys[id]]
        return ids

    def distinct(self, ids, name):
        taken = set()
        for id in ids:
            if taken.isdisjoint(own := self.values(id, name)):
                taken.update(own)
                yield id

    def facet(self, ids, name):
        return Counter(value for id in ids for value in set(self.values(id, name)))


def sort_key(value):
    """Times, then numbers, then text."""
    if isinstance(value, str) and re.match(r"\d{4}-", value):
        value = datetime.fromisoformat(value)
    if isinstance(value, datetime):
        return 0, value.replace(tzinfo=value.tzinfo or UTC)
    return 1 + isinstance(value, str), value
