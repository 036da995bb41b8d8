"""What an index remembers about itself: its analyzer, its default weighting, and whether it stores text."""

from typing import Any, NamedTuple

from streamidx.analysis.analyzer import Analyzer
from streamidx.errors import CorruptionError, InputError
from streamidx.scoring.weighting import Weighting, checked_weighting


class Settings(NamedTuple):
    analyzer: Analyzer
    weighting: Weighting
    store_text: bool


class Asked:
    """The settings that a caller gave on opening; None leaves one to the file."""

    def __init__(
        self, analyzer: Analyzer | str | None, weighting: Weighting | None, store_text: bool | None
    ) -> None:
        self.weighting = None if weighting is None else checked_weighting(weighting)
        if store_text not in (None, True, False):
            raise InputError(f"store_text must be True or False, not {store_text!r}")
        self.analyzer = None if analyzer is None else Analyzer.of(analyzer)
        self.store_text = store_text

    def for_new_file(self) -> dict[str, Any]:
        return {
            "analyzer": (self.analyzer or Analyzer()).to_dict(),
            "weighting": (self.weighting or Weighting()).to_dict(),
            "store_text": self.store_text is None or bool(self.store_text),
        }

    def against(self, saved: dict[str, Any], name: str) -> Settings:
        """The saved settings. Stored counts suit any weighting, so another one serves this handle alone."""
        try:
            analyzer, store_text = Analyzer.from_dict(saved["analyzer"]), saved["store_text"]
            weighting = Weighting(**saved["weighting"])
        except (KeyError, TypeError, InputError) as error:
            raise CorruptionError(f"{name} is damaged: its settings cannot be read ({error})") from None
        if self.analyzer and not self.analyzer.stands_for(analyzer):
            raise InputError(
                f"{name} was created with {analyzer!r} and cannot be opened with {self.analyzer!r}:"
                " leave the analyzer out, or change it with `reindex`"
            )
        if self.store_text not in (None, store_text):
            raise InputError(f"{name} was created with store_text={store_text}, which cannot be changed")
        return Settings(analyzer, self.weighting or weighting, store_text)
