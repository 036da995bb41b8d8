import random

import pytest

from streamidx import Index
from streamidx.errors import LimitError
from streamidx.find import syntax
from streamidx.find.syntax import Excluded, Word, has_syntax, parse


def shown(node):
    if isinstance(node, Word):
        text = f"<{node.text}>" if node.is_quoted else node.text
        return f"{node.field}/" * bool(node.field) + text + "…" * node.is_prefix
    if isinstance(node, Excluded):
        return "!" + shown(node.child)
    return "[" + {"": " ", "AND": "&", "OR": "|"}[node.operator].join(map(shown, node.children)) + "]"


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ('"stem cells" -mice title:therap*', "[<stem cells> !mice title/therap…]"),
        ("a b OR c AND NOT d", "[a [b|[c&!d]]]"),
        ('-"a b" -(c d) -title:e NOT NOT f', "[!<a b> ![c d] !title/e f]"),
        ('Title:"a b" title:(c OR -d) e', "[title/<a b> [[title/c|!title/d]] e]"),
        ("“a b” «c»", "[<a b> <c>]"),
        ("a and b or not c", "[a and b or not c]"),
        ("AND a OR", "[AND a OR]"),
        ("a NOT", "[a NOT]"),
        ('a "b c', "[a b c]"),
        (") (a (b) c", "[a [b] c]"),
        ("a - b --verbose x-ray f(x)-y", "[a - b --verbose x-ray f [x] -y]"),
        ("http://x.org std::vector title: a", "[http://x.org std::vector title: a]"),
        ("*", "[]"),
    ],
)
def test_trees(text, tree):
    assert shown(parse(text, ["title"])) == tree


def test_plain_words_are_not_taken_for_syntax():
    assert all(has_syntax(text, ["title"]) for text in ("a -b", '"a b"', "a*", "title:a", "a OR b"))
    assert not any(has_syntax(text, ["title"]) for text in ("x-ray (old)", "a or b", '5" nail', "re: OR"))


@pytest.mark.parametrize(
    "text",
    ["(" * 13 + "a" + ")" * 13, "a " * 1001, "a" * 10_001, "a* " * 33],
    ids=["depth", "words", "characters", "prefixes"],
)
def test_a_query_past_a_limit_is_refused(index, text):
    with pytest.raises(LimitError, match="over the limit"):
        index.find(text)


def test_a_query_at_the_limits_is_answered(index):
    index.add("cat dog")
    nested = "cat"
    for _ in range(syntax.MOST_DEPTH):
        nested = f'cat cat OR "cat dog" AND NOT ({nested})'
    for text in (nested, "(" * 5000 + "cat", "NOT " * 998 + "cat", "cat " * 1000, "cat" + "()" * 4000):
        assert index.find(text).total == 1


@pytest.mark.parametrize("store_text", [True, False])
@pytest.mark.parametrize("analyzer", ["standard", "english", "sklearn", "char", "jieba"])
def test_any_text_is_a_query(analyzer, store_text):
    pieces = [
        *"()\"“-*:.'_+#\0\1\2\ud800\u0301\u05c1\u200d\ufdfaİß½中文😀",
        " ",
        " ",
        " ",
        "\n",
        "AND",
        "OR",
        "NOT",
    ]
    pieces += [" AND ", " OR ", "title:", "cat", "the", "a", "running", "café", "c++", "'s", "x" * 70]
    rng = random.Random(analyzer)
    with Index(":memory:", analyzer=analyzer, store_text=store_text) as index:
        texts = ["".join(rng.choices(pieces, k=30)).replace("\ud800", "") for _ in range(12)]
        index.add_many({"text": text, "metadata": {"title": text[:9]}} for text in texts)
        for _ in range(200):
            text = "".join(rng.choices(pieces, k=rng.randrange(9)))
            options = {name: rng.random() < 0.5 for name in ("prefix", "typos", "rerank")}
            options |= {"words": rng.choice(["auto", "any"]), "scoring": rng.choice(["bm25", "cosine"])}
            found = index.find(text, 20, include=["snippet"] * store_text, **options)
            assert len({hit.id for hit in found.hits}) == len(found.hits) == found.total, (text, options)
            assert (
                found.hits
                == index.find(text, 20, count=False, include=["snippet"] * store_text, **options).hits
            )
