"""Flipping bits anywhere in an index file, or cutting it short, and judging what it then answers."""

import logging
import random
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.harness.trial import check
from bench.scenarios.crashes import QUERY, frequent_merges, write
from streamidx import CorruptionError, Index, InputError, NotFoundError

# These must be right, or fail.
READS: dict[str, Callable[[Index], Any]] = {
    "search": lambda index: [(h.id, round(h.score, 9), h.text, h.metadata) for h in index.search(QUERY, 50)],
    "matrix": lambda index: (index.matrix().X.toarray().round(9).tolist(), *index.matrix()[1:]),
    "documents": lambda index: list(index.documents()),
    "len": len,
    "filter": lambda index: [hit.id for hit in index.search("w1", 50, where={"year": {"$gte": 2003}})],
    "phrase": lambda index: [hit.id for hit in index.search("w1", 50, require="w1 w1", scoring="bm25")],
}
# SQLite answers these from its index of ids, so damage may hide a document.
LOOK_UPS: dict[str, Callable[[Index], Any]] = {
    "get": lambda index: [index.get(f"d{number}") for number in range(150)],
    "vector": lambda index: index.counts(next(index.documents()).id),
}


def sample(path: Path) -> None:
    """An index with several segments, tombstones, metadata and labels."""
    with frequent_merges(), Index(path) as index:
        for step in range(1, 12):
            write(index, step)
        index.add_many(
            {
                "id": f"m{n}",
                "text": f"w1 é{n}",
                "metadata": {"year": 2000 + n, "title": f"t{n}"},
                "label": "ab"[n % 2],
            }
            for n in range(8)
        )
        index.delete("m0")


def damage_repeatedly(
    folder: Path, trials: int, seed: int = 0, make: Callable[[Path], object] = sample
) -> Counter[str]:
    """Counts the outcomes. Raises WrongAnswer at a wrong answer, or at damage that `verify` misses."""
    rng, outcomes, path = random.Random(seed), Counter[str](), folder / "damaged.db"
    make(folder / "sound.db")
    with Index(folder / "sound.db", readonly=True) as index:
        expected = {name: read(index) for name, read in (READS | LOOK_UPS).items()}
    sound = (folder / "sound.db").read_bytes()
    # Most of a small file is zeros that nothing reads. Pages have their headers at the start.
    used = [at for at in range(len(sound)) if any(sound[at : at + 2])]
    structure = [at for at in used if at % 16384 < 120]
    logging.disable(logging.WARNING)
    try:
        for trial in range(trials):
            damaged, at = bytearray(sound), rng.choice(structure if trial % 3 == 0 else used)
            if trial % 20 == 19:
                del damaged[at + 1 :]
            else:
                damaged[at] ^= 1 << rng.randrange(8)
            for old in folder.glob("damaged.db*"):
                old.unlink()
            path.write_bytes(damaged)
            try:
                outcomes[judge(path, expected)] += 1
            except Exception as error:
                error.add_note(f"trial {trial}, byte {at}")
                raise
    finally:
        logging.disable(logging.NOTSET)
    return outcomes


def judge(path: Path, expected: dict[str, Any]) -> str:
    try:
        index = Index(path)
    except (CorruptionError, InputError):
        return "refused"
    with index:
        answers = {name: _answer(read, index) for name, read in (READS | LOOK_UPS).items()}
        for name in READS:
            check(answers[name] in (expected[name], CorruptionError), f"a wrong answer from {name}")
        if _answer(Index.verify, index) is None:
            check(answers == expected, "verify passed a file that answers otherwise")
            return "harmless"
        if (altered := _answer(Index.repair, index)) is CorruptionError:
            return "beyond repair"
        index.verify()
        if altered or len(index) < expected["len"]:
            return "repaired, with a loss reported"
        check(all(read(index) == expected[name] for name, read in (READS | LOOK_UPS).items()), "a bad repair")
        return "repaired"


def _answer(read: Callable[[Index], Any], index: Index) -> Any:
    try:
        return read(index)
    except CorruptionError:
        return CorruptionError
    except NotFoundError:
        return NotFoundError
