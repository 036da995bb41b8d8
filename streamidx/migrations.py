"""Stands in for `migrations/` in a clone, where that lies beside the package.

A wheel has the folder itself here, and Python prefers a package to a module of the same name.
"""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from migrations import *  # noqa: F403
    from migrations import format_1 as format_1
else:
    _spec = spec_from_file_location(__name__, Path(__file__).parent.parent / "migrations" / "__init__.py")
    _package = sys.modules[__name__] = module_from_spec(_spec)
    _spec.loader.exec_module(_package)
