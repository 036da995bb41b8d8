"""`classify` and `class-terms`."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

import click

from streamidx.classify.results import Classification
from streamidx.cli.command import command
from streamidx.cli.opening import Location
from streamidx.cli.options import COUNT, WeightingFlags, limit_option, text_or_stdin, weighting_options
from streamidx.cli.output import Output
from streamidx.cli.reading import reading_options
from streamidx.cli.terminal import notice, one_line, shortened, table
from streamidx.errors import InputError
from streamidx.index import Index
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.reading import read_documents
from streamidx.query.classifiers import groups
from streamidx.records import METHODS, SCHEMES, Document
from streamidx.store.atomic_write import atomic_write
from streamidx.store.connection import application_id
from streamidx.wording import counted

Record = dict[str, Any]

_ENDINGS = {".csv": "csv", ".jsonl": "nl", ".ndjson": "nl", ".json": "json"}
_LABELS_SHOWN = 10
_TERMS_SHOWN = 5
_TEXT_SHOWN = 60


@command("--cache-mb")
@click.argument("words", metavar="[TEXT]", required=False)
@click.option(
    "--file", "files", metavar="PATH", multiple=True, help="Label all of a file or folder. Repeatable."
)
@click.option("-o", "--output", "target", metavar="FILE", help="Write to this .csv, .jsonl or .json file.")
@click.option(
    "--method",
    type=click.Choice(METHODS, case_sensitive=False),
    default=METHODS[0],
    metavar="NAME",
    help=f"One of {', '.join(METHODS)} ({METHODS[0]}).",
)
@click.option("--min-score", type=float, default=0.0, metavar="SCORE", help="Give no label below this score.")
@click.option("--terms", type=COUNT, metavar="N", help="How many deciding terms (5; none for a file).")
@reading_options
@weighting_options
def classify(
    db: Location,
    words: str | None,
    files: tuple[str, ...],
    target: str | None,
    method: str,
    min_score: float,
    terms: int | None,
    options: ReadOptions,
    weighting: WeightingFlags,
    output: Output,
) -> None:
    """Label a TEXT (- is standard input), or every document in files that `add` could read.

    The labelled documents in DB decide, and nothing is added to it. An answer is marked as guessed if none of
    the text's terms had a say. A label that a file already has is kept as `given`.

    \b
    Example:
      streamidx classify news.db "The cat ate my homework"
      streamidx classify news.db --file articles.jsonl -o labelled.csv --method naive_bayes
    """
    if (words is None) != bool(files):
        raise click.UsageError("give either a TEXT or --file")
    if words and os.path.splitext(words)[1] and os.path.isfile(words):
        raise InputError(
            f"{words} is a file: put --file before it, or pipe in a text that only looks like one"
        )
    with db.open() as index:
        check_labels(index)
        how: dict[str, Any] = {
            "method": method,
            "weighting": weighting.over(index.weighting),
            "min_score": min_score,
        }
        tally = Counter[str]()
        with _writing(index, target, files, output) as output:
            if words is not None:
                result = index.classify(text_or_stdin(words, options.encoding), **how)
                _print_one(result, _TERMS_SHOWN if terms is None else terms, output)
            else:
                records = _records(index, read_documents(files, options, db.path), how, terms or 0, tally)
                _print_many(records, ["terms"] if terms else [], output)
    if files and (target or tally["guessed"] or not tally["labelled"]):
        done = f"Labelled {counted(tally['labelled'], 'document')}" + (f" in {target}" if target else "")
        guesses = f"; {tally['guessed']:,} guessed, since none of their terms had a say"
        notice(f"{done}{guesses if tally['guessed'] else ''}.")


@command()
@click.argument("label", required=False)
@limit_option("terms a label")
@click.option(
    "--scheme",
    type=click.Choice(SCHEMES, case_sensitive=False),
    default=SCHEMES[0],
    help=f"How terms are weighed ({SCHEMES[0]}).",
)
def class_terms(db: Location, label: str | None, k: int, scheme: str, output: Output) -> None:
    """List the terms that mark a LABEL, or those of every label.

    di favours terms that are spread through the class and rare in the others; tfidf is the class's mean count
    times IDF; ctfidf is BERTopic's class TF-IDF.

    \b
    Example:
      streamidx class-terms news.db
      streamidx class-terms news.db pets -k 5 --scheme ctfidf
    """
    with db.open() as index:
        names = check_labels(index) if label is None else [label]
        found = {name: index.class_terms(name, k, scheme=scheme) for name in names}
    records = ({"label": name, "term": t, "weight": w} for name, terms in found.items() for t, w in terms)
    output.rows(["label", "term", "weight"][label is not None :], records)
    if k and (bare := [name for name, terms in found.items() if not terms]):
        others = f" and {len(bare) - 1:,} more" * (len(bare) > 1)
        hint = "; di needs a term in two of a label's documents, and --scheme tfidf does not"
        notice(f"No term marks {bare[0]!r}{others}{hint if scheme == 'di' else ''}.")


def check_labels(index: Index) -> list[str]:
    """The labels in use. Without any there is nothing to go by."""
    labels = list(index.labels())
    if not labels:
        name = os.path.basename(index.path)
        raise InputError(f"no document in {name} has a label: add some with --label or --label-from-folder")
    if len(labels) == 1:
        notice(f"Every labelled document has the label {labels[0]!r}, so there is none to tell it from.")
    return labels


@contextmanager
def _writing(index: Index, target: str | None, files: Iterable[str], output: Output) -> Iterator[Output]:
    """Sends standard output to `target`, which is replaced only if all goes well."""
    if target is None or target == "-":
        yield output
        return
    format = output.format or _ENDINGS.get(os.path.splitext(target)[1].lower())
    if format is None:
        raise InputError(f"end the name {target} in .csv, .jsonl or .json, or give --csv, --nl or --json")
    if os.path.exists(target) and any(os.path.exists(f) and os.path.samefile(f, target) for f in files):
        raise InputError(f"{target} is also being read: choose another name")
    if application_id(target) is not None:
        raise InputError(f"{target} is a database: choose another name")
    with (
        atomic_write(target, index.path) as scratch,
        open(scratch, "w", encoding="utf-8") as file,
        redirect_stdout(file),
    ):
        yield Output(format)


def _print_one(result: Classification, terms: int, output: Output) -> None:
    def lines() -> Iterator[str]:
        yield "No label reaches --min-score." if result.label is None else one_line(result.label)
        yield ""
        yield from table(["label", "score"], list(result.scores.items())[:_LABELS_SHOWN])
        if deciding := result.terms[:terms]:
            yield ""
            yield from table(["term", "part in the lead"], deciding)

    output.record(result.to_dict() | {"terms": result.terms[:terms]}, lines())
    if result.guessed:
        notice("That is a guess: none of the text's terms had a say.")


def _records(
    index: Index, documents: Iterable[Document], how: dict[str, Any], terms: int, tally: Counter[str]
) -> Iterator[Record]:
    for group in groups(index, documents):
        results = index.classify_many([document.text or "" for document in group], **how)
        labelled = [result for result in results if result.label is not None]
        tally.update(labelled=len(labelled), guessed=sum(result.guessed for result in labelled))
        for document, result in zip(group, results, strict=True):
            yield {
                "id": document.id,
                "label": result.label,
                "score": max(result.scores.values(), default=None),
                "guessed": result.guessed,
                **({"terms": result.terms[:terms]} if terms else {}),
                "given": document.label,
                "text": document.text,
                "metadata": document.metadata,
                "scores": result.scores,
            }


def _print_many(records: Iterable[Record], extra: list[str], output: Output) -> None:
    if output.format == "csv":
        own = ["id", "label", "score", "guessed", *extra, "given", "text"]
        output.csv_with_fields(own, (([*map(row.get, own)], row["metadata"]) for row in map(_spelt, records)))
    elif output.format:
        output.rows([], records)
    else:
        shown = ({**_spelt(record), "text": shortened(record["text"], _TEXT_SHOWN)} for record in records)
        marked = (
            row | {"label": f"{row['label']} (guessed)"} if row["guessed"] and row["label"] else row
            for row in shown
        )
        output.rows(["id", "label", "score", *extra, "text"], marked)


def _spelt(record: Record) -> Record:
    """For a table's cell: the terms in favour, without their numbers."""
    return record | {"terms": ", ".join(term for term, part in record.get("terms", ()) if part > 0)}
