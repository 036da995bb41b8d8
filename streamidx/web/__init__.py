"""The HTTP API and the search page."""

from streamidx.web.server import serve

__all__ = ["serve"]
