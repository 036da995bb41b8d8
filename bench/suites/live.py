"""One durable add, then one search.

The add is on disk when it returns, and the ten-word search that follows must see it. tantivy commits and
reloads its reader; scikit-learn fits again.
"""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import islice
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from bench import peers
from bench.harness import corpora, oracle, ours
from bench.harness.ours import Streamidx
from bench.harness.processes import SPAWN
from bench.harness.timing import race, timed, warm_up
from bench.harness.trial import Trial, check

CORPORA = ("gcide", "million")

STEPS = 600


def run(trial: Trial) -> None:
    texts, large = trial.texts, trial.corpus == "million"
    arrivals = list(enumerate(islice(corpora.generate(seed=1), 2 * STEPS), len(texts)))
    steps = list(zip(arrivals, corpora.queries(texts, 10, 2 * STEPS), strict=True))
    others = corpora.queries(texts, 10, 2000, seed=1)
    their_copy = shutil.copytree(peers.tantivy_folder(trial.corpus), trial.scratch / "tantivy")
    files = {"ours": (Streamidx, ours.own_copy(trial)), "tantivy": (peers.Tantivy, their_copy)}

    with ExitStack() as stack:
        writers = {name: stack.enter_context(closing(kind(path))) for name, (kind, path) in files.items()}

        def contest(work: str, searchers: dict[str, Callable[[str], Any]], steps: list) -> float:
            rivals = {name: partial(_step, writers[name], search) for name, search in searchers.items()}
            warm_up(searchers.values(), others)
            seconds = race(rivals, steps, limit=4)
            trial.compare(work, seconds, target=15)
            return seconds["ours"]

        here = {name: partial(_fresh_search, writer) for name, writer in writers.items()}
        seconds = contest("In one process", here, steps[:STEPS])
        elsewhere = {name: stack.enter_context(_searcher(*file)) for name, file in files.items()}
        contest("Searching from another process", elsewhere, steps[STEPS:])

        index, (_, query) = writers["ours"].index, steps[0]
        added = [(id, text) for id, text in arrivals if str(id) in index]
        check(len(index) == len(texts) + len(added) > len(texts), "documents went missing")
        if large:
            # Fitting a million documents again is slow; without the arrivals the cached fit holds.
            index.delete(*(str(id) for id, _ in added))
            truth = oracle.fitted(trial.corpus)
        else:
            ids, live = zip(*enumerate(texts), *added, strict=True)
            refit = timed(lambda: _refit_and_search(live, query))
            trial.record("In one process", seconds, peer="scikit-learn", theirs=refit)
            truth = oracle.Oracle(live, list(map(str, ids)))
        for text in [query, *(text for _, text in added[-5:])]:
            truth.check(text, here["ours"](text))
            truth.check(text, elsewhere["ours"](text))


def _step(writer: Any, search: Callable[[str], Any], step: tuple[tuple[int, str], str]) -> None:
    document, query = step
    writer.write([document], 1)
    search(query)


def _fresh_search(engine: Any, query: str) -> Any:
    engine.refresh()
    return engine.search(query)


def _refit_and_search(texts: tuple[str, ...], query: str) -> None:
    vectorizer = oracle.TfidfVectorizer()
    (vectorizer.fit_transform(texts) @ vectorizer.transform([query]).T).toarray()[:, 0].argpartition(-10)


@contextmanager
def _searcher(kind: type, path: Path) -> Iterator[Callable[[str], Any]]:
    near, far = SPAWN.Pipe()
    process = SPAWN.Process(target=_serve, args=(kind, path, far))
    process.start()
    far.close()
    with near:
        yield lambda query: near.send(query) or near.recv()
        near.send(None)
    process.join()


def _serve(kind: type, path: Path, pipe: Connection) -> None:
    with closing(kind(path)) as engine:
        for query in iter(pipe.recv, None):
            pipe.send(_fresh_search(engine, query))
