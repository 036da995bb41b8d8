"""An Analyzer that 0.1.0 pickled, alone or in a vectorizer, names this module."""

from streamidx.analysis.analyzer import Analyzer

__all__ = ["Analyzer"]
