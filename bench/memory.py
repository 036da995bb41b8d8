"""Memory.

The peak resident size of a fresh process that reads its text from a file. Ingesting GCIDE over and over adds
text but no words. scikit-learn's peak is measured once per version and cached.
"""

from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from bench import corpora
from bench.ours import Streamidx, index_file
from bench.processes import in_new_process, peak_memory
from bench.trial import Trial

CORPORA = ("gcide", "million")


def run(trial: Trial) -> None:
    if trial.corpus == "gcide":
        peaks = in_new_process(_ingest, trial.scratch / "ours.db", corpora.file("gcide"))
        trial.record("Ingesting 8 copies", peaks[7], "B", peer="2 copies", theirs=peaks[1], target=1 / 1.5)
        return
    queries = [query for words in corpora.QUERY_LENGTHS for query in corpora.queries(trial.texts, words, 300)]
    ours = in_new_process(_search, index_file(trial.corpus), queries)
    theirs = corpora.cached(
        f"sklearn-peak-{version('scikit-learn')}-{trial.corpus}",
        lambda path: path.write_text(str(in_new_process(_fit, corpora.file(trial.corpus)))),
    )
    work = f"Searching, {len(queries)} queries"
    trial.record(work, ours, "B", peer="scikit-learn's fit", theirs=int(theirs.read_text()), target=2)


def _ingest(path: Path, source: Path) -> list[int]:
    with closing(Streamidx(path)) as engine:
        peaks = []
        for _ in range(8):
            engine.write(enumerate(corpora.stream(source), len(engine)))
            peaks.append(peak_memory())
    return peaks


def _search(path: Path, queries: list[str]) -> int:
    with closing(Streamidx(path)) as engine:
        for query in queries:
            engine.search(query)
    return peak_memory()


def _fit(source: Path) -> int:
    from sklearn.feature_extraction.text import TfidfVectorizer

    TfidfVectorizer().fit_transform(corpora.stream(source))
    return peak_memory()
