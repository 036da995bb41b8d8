import unicodedata

import pytest

from streamidx import Analyzer
from streamidx.analysis.accents import unaccented

TYPED = {
    "café cafe\u0301 CAFÉ Cafe ｃａｆé": "cafe cafe cafe cafe cafe",
    "Łódź Tromsø Đorđe Ħamrun ǿ Sámeŧ ɓarawo ɔdɔ": "lodz tromso dorde hamrun o samet barawo odo",
    "Irmak ırmak İzmir Şəki": "irmak irmak izmir seki",
    "cœur Ærø ǽ Straße ĳs ﬁn Þórður Hawaiʻi": "coeur aero ae strasse ijs fin thordur hawaii",
    "Nguyễn Đường Việt": "nguyen duong viet",
    "Αθήνα ΐ ἀρχὴ ΟΔΌΣ": "αθηνα ι αρχη οδοσ",
    "ёлка за\u0301мок": "елка замок",
    "שָׁלוֹם בְּרֵאשִׁ֖ית": "שלום בראשית",
    "مُحَمَّد أحمد إسلام ٱلله كـتاب": "محمد احمد اسلام الله كتاب",
    "ܫܠܳܡܳܐ": "ܫܠܡܐ",
}


@pytest.mark.parametrize(("written", "typed"), TYPED.items())
def test_words_and_their_terms_lose_their_accents(written, typed):
    assert list(map(unaccented, written.split())) == typed.split()
    assert list(map(unaccented, Analyzer()(written))) == typed.split()


@pytest.mark.parametrize(
    "word", ["हिन्दी", "ज़रा", "தமிழ்", "ที่นี่", "がパ", "한국", "北京", "мой", "їжак", "c++", ""]
)
def test_marks_that_are_spelling_stay(word):
    assert unaccented(word) == unaccented(unicodedata.normalize("NFD", word)) == word


def test_the_letters_of_european_and_vietnamese_alphabets_become_ascii():
    letters = filter(
        str.isalpha, map(chr, [*range(0xC0, 0x180), *range(0x1E00, 0x1E9C), *range(0x1EA0, 0x1EFA)])
    )
    assert [letter for letter in letters if not unaccented(letter).replace("·", "").isascii()] == []
