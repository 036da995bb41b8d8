"""Random documents and requests for `find`."""

from streamidx import Document

COMMON = ["ox", "cat", "car", "dog", "cart", "house", "horse", "mouse"]
WORDS = [*COMMON, "carton", "café", "cafe", "tromsø", "housework", "housewarming", "homework", "été"]
TYPED = [*COMMON, "cafe", "tromso", "ete", "hosue", "horsey", "houseworm", "houewarmign", "zebra", "cax"]
TIMES = ["2026-01-02", "2026-01-02T00:30+01:00", "2026-01-01T23:45Z", "2025-12-31", "2026-01-02T00:00:00"]
SORTED = ["year", "size", "mixed", "tags", "when", "_label", "_id", "_added", "absent"]


def some(rng, words, most):
    return " ".join(
        rng.choices(words, [1 / rank for rank in range(1, len(words) + 1)], k=rng.randint(1, most))
    )


def document(rng, id):
    metadata = {
        "title": some(rng, WORDS, 3),
        "tags": rng.choices(COMMON, k=rng.randrange(3)),
        "year": rng.randrange(2018, 2023),
        "size": rng.randrange(-900, 900) / 4,
        "mixed": rng.choice([None, 7, -1.5, "7", "b", "B", [3, "z"]]),
        "when": rng.choice(TIMES),
    }
    kept = {name: value for name, value in metadata.items() if rng.random() < 0.75}
    return Document(str(id), some(rng, WORDS, 9), kept, rng.choice([None, "x", "y"]))


def tree(rng, depth=2):
    kind = rng.choice(["word", "word", "word", "prefix", "phrase", *["not", "AND", "OR", ""] * (depth > 0)])
    if kind == "not":
        child = tree(rng, depth - 1)
        return child[1] if child[0] == "not" else (kind, child)
    if kind in ("AND", "OR", ""):
        return kind, [tree(rng, depth - 1) for _ in range(rng.randint(2, 3))]
    text = some(rng, TYPED, 3) if kind == "phrase" else rng.choice(TYPED)
    return (
        kind,
        rng.choice([None, None, None, "title", "tags"]),
        text[: rng.randint(1, 4)] if kind == "prefix" else text,
    )


def request(rng):
    """A tree, and options for `find`."""
    return ("", [tree(rng) for _ in range(rng.choice([0, 1, 1, 2, 2, 3]))]), {
        "k": rng.choice([0, 1, 5, 40]),
        "offset": rng.choice([0, 0, 3]),
        "where": rng.choice([None, {"year": {"$gte": rng.randrange(2018, 2024)}}]),
        "words": rng.choice(["auto", "all", "any"]),
        "sort": [rng.choice(["", "-"]) + name for name in rng.sample(SORTED, rng.choice([0, 0, 1, 2, 3]))],
        "facets": rng.sample(["year", "tags", "size", "mixed", "_label", "absent"], rng.randrange(3)),
        "distinct": rng.choice([None, None, None, "year", "size", "_label", "tags"]),
        "count": rng.random() < 0.7,
    }
