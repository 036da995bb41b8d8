"""The token rules written the slow and plain way, and text that strains them."""

import re
import unicodedata
from collections import Counter
from itertools import groupby, pairwise

from hypothesis import strategies as st

# Letters, marks, jamo, ligatures, widths, ignorables, expansions, surrogates and separators.
TRICKY = (
    "abiIzZ09_ \n\0.'-éÉßẞİıΣςﬁ™½…¨Ａｶﾞかが北京猫々〇𠀀，한\u1112\u1161\u11abㅏก\u0e34\u0e48ำ๑"
    "दिन\u093c\u0301\u0307\u0323\u0338=\u0345\u00ad\u200d\ufe0f\ufdfa😀\ud800\udfff\U0010ffff"
    "++##’¹₂①№♯ᵃ"
)
texts = st.text(st.sampled_from(TRICKY), max_size=40)
any_texts = st.text(st.sampled_from(TRICKY) | st.characters(), max_size=40)

_UNSPACED_NAMES = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HANGUL", "THAI CHARACTER")


_APART = str.maketrans(
    {"™": " ", "¹": " ", "ᵃ": " ", "½": " ½ ", "①": " ① ", "№": " № ", "♯": "#", "’": "'", "_": " "}
)


def folded(text):
    """Right for the characters of TRICKY."""
    pieces = []
    for character in text:
        if character not in "\u00ad\u200d\ufe0f":
            piece = unicodedata.normalize("NFKC", character).casefold()
            pieces.append(unicodedata.normalize("NFKC", piece).replace("i\u0307", "i"))
    return unicodedata.normalize("NFC", "".join(pieces).replace("i\u0307", "i"))


def _script(cluster):
    if not (cluster[0].isalnum() or cluster[0] == "_"):
        return None
    return "unspaced" if unicodedata.name(cluster[0]).startswith(_UNSPACED_NAMES) else "spaced"


def standard_tokens(text, min_length=1, stop_words=("a",)):
    pieces = re.split(r"(?<=[a-z])(\+\+|#)", folded(text.translate(_APART)))
    tokens = []
    for piece, signs in zip(pieces[::2], [*pieces[1::2], ""], strict=True):
        words = first_rules_tokens(piece, 1)
        if signs and len(words[-1]) == 1:
            words[-1] += signs
        elif signs == "++":
            words.append(words[-1] + signs)
        tokens += [word for word in words if len(word) >= min_length or _script(word) == "unspaced"]
    return [token for token in tokens if token not in stop_words]


def first_rules_tokens(text, min_length=2):
    """What indexes of format 1 hold. This must never change."""
    clusters = [" "]
    for character in folded(text):
        if unicodedata.category(character).startswith("M"):
            clusters[-1] += character
        else:
            clusters.append(character)
    tokens = []
    for script, group in groupby(clusters, _script):
        run = list(group)
        if script == "unspaced":
            tokens.append(run[0])
            for first, second in pairwise(run):
                tokens += [first + second, second]
        elif script and len("".join(run)) >= min_length:
            tokens.append("".join(run))
    return tokens


def rows(counts):
    """Each row as a Counter, after checking what Counts promises."""
    terms = counts.terms.strings()
    assert len(set(terms)) == len(terms) == len(set(counts.numbers.tolist()))
    found = []
    for start, end in pairwise(counts.starts.tolist()):
        pairs = zip(counts.numbers[start:end].tolist(), counts.counts[start:end].tolist(), strict=True)
        found.append(Counter({terms[number]: count for number, count in pairs}))
        assert len(found[-1]) == end - start
    return found
