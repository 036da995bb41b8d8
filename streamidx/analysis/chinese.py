"""Chinese cut into dictionary words."""

import re
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

from streamidx.analysis.characters import UNSPACED, WHOLE
from streamidx.analysis.splitting import Splitter, WordRule
from streamidx.analysis.streams import TEXT_END_BYTE
from streamidx.arrays import U8
from streamidx.errors import missing_extra


class JiebaSplitter(Splitter):
    """Puts spaces around Chinese words, then splits as `standard` does."""

    def __init__(self, kind_of: Callable[[str], int]) -> None:
        self._kind_uncut = kind_of
        super().__init__(self._kind_once_cut)

    def __call__(self, text: bytes, rule: WordRule) -> U8:
        spaced = TEXT_END_BYTE.join(map(self._spaced, text.split(TEXT_END_BYTE)))
        return super().__call__(spaced, rule)

    def versions(self) -> dict[str, str]:
        from importlib import metadata

        try:
            return super().versions() | {"rjieba": metadata.version("rjieba")}
        except metadata.PackageNotFoundError:
            raise missing_extra("The jieba analyzer", "zh") from None

    @cached_property
    def _han(self) -> re.Pattern[str]:
        return re.compile("([\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]+)")

    def _kind_once_cut(self, character: str) -> int:
        kind = self._kind_uncut(character)
        return WHOLE if kind == UNSPACED and self._han.match(character) else kind

    def _spaced(self, text: bytes) -> bytes:
        pieces = self._han.split(text.decode(errors="surrogatepass"))
        pieces[1::2] = [" ".join(_dictionary().cut(run)) for run in pieces[1::2]]
        return " ".join(pieces).encode(errors="surrogatepass")


@cache
def _dictionary() -> Any:
    try:
        import rjieba
    except ImportError:
        raise missing_extra("The jieba analyzer", "zh") from None
    # Not rjieba's shared instance, to which any code in the process can add words.
    return rjieba.Jieba()
