"""The search box: from what a person types to ranked hits, a total and facets."""

from streamidx.find.finder import find
from streamidx.find.query import matching_query
from streamidx.find.request import Request
from streamidx.find.results import Results

__all__ = ["Request", "Results", "find", "matching_query"]
