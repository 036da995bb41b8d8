"""How many files this process may hold open."""

import sys
from contextlib import suppress

if sys.platform != "win32":
    import resource

_UNLIMITED = 1 << 20


def limit() -> int:
    if sys.platform == "win32":
        return _UNLIMITED
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _UNLIMITED if soft == resource.RLIM_INFINITY else soft


def raise_limit() -> None:
    """A process often starts with a mere 256 or 1,024."""
    if sys.platform != "win32":
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        # macOS calls its limit endless, and refuses more than the second.
        for wanted in (hard, 10_240):
            with suppress(ValueError, OSError):
                return resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
