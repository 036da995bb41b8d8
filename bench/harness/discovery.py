"""Finding the suites. A suite is imported only to be run, so one missing peer does not stop the others."""

import ast
from typing import NamedTuple

from bench import ROOT


class Suite(NamedTuple):
    name: str
    title: str
    notes: str
    corpora: tuple[str, ...]
    by_name_only: bool


def discover() -> dict[str, Suite]:
    suites = {}
    for path in sorted((ROOT / "bench" / "suites").glob("[a-z]*.py")):
        module = ast.parse(path.read_text("utf-8"))
        title, _, notes = (ast.get_docstring(module) or path.stem).partition("\n\n")
        corpora, by_name_only = _constant(module, "CORPORA") or ("",), _constant(module, "BY_NAME_ONLY")
        suites[path.stem] = Suite(path.stem, title.rstrip("."), notes, corpora, bool(by_name_only))
    return suites


def _constant(module: ast.Module, name: str) -> tuple[str, ...] | None:
    for node in module.body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
            return ast.literal_eval(node.value)
    return None
