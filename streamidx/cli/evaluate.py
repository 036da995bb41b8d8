"""`evaluate`."""

from dataclasses import asdict
from typing import Any

import click

from streamidx.cli.command import command
from streamidx.cli.conditions import review_where, where_option
from streamidx.cli.opening import Location
from streamidx.cli.options import POSITIVE, SCORINGS_AND_FIND, WeightingFlags, weighting_options
from streamidx.cli.output import Output
from streamidx.cli.reading import labelled_options
from streamidx.cli.terminal import notice, table
from streamidx.errors import InputError
from streamidx.index import Index
from streamidx.ingest.judgements import read_judgements, read_queries
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.reading import read_documents
from streamidx.query.evaluate import DEPTH, NDCG_RANKS, evaluate_retrieval, mismatches
from streamidx.records import METHODS


@command("--cache-mb")
@click.argument("files", metavar="[LABELLED]...", nargs=-1)
@click.option("--queries", metavar="FILE", help="Queries with their ids: JSON Lines, JSON, TSV or CSV.")
@click.option("--qrels", metavar="FILE", help="Query, document and grade: those formats, or TREC's.")
@click.option(
    "--scoring", type=SCORINGS_AND_FIND, multiple=True, help="How to rank (cosine). Repeat it to compare."
)
@click.option("--words", type=click.Choice(["auto", "all", "any"]), help="For --scoring find (auto).")
@click.option("--rerank", is_flag=True, help="For --scoring find.")
@click.option("-k", type=POSITIVE, help=f"How many hits MAP and recall count ({DEPTH}).")
@where_option
@click.option(
    "--method",
    type=click.Choice(METHODS, case_sensitive=False),
    metavar="NAME",
    multiple=True,
    help=f"Which classifiers to compare (all): {', '.join(METHODS)}. Repeatable.",
)
@labelled_options
@weighting_options
def evaluate(
    db: Location,
    files: tuple[str, ...],
    queries: str | None,
    qrels: str | None,
    method: tuple[str, ...],
    options: ReadOptions,
    weighting: WeightingFlags,
    output: Output,
    **ranking: Any,
) -> None:
    """Measure search, given --queries and --qrels, or else classification.

    For search it prints nDCG@10, MAP and recall; a grade above 0 means relevant. For classification it
    labels the documents in the LABELLED files, read as by `add`; with no files, it cross-validates the
    index's own labelled documents.

    \b
    Example:
      streamidx evaluate news.db --queries queries.tsv --qrels qrels.tsv --scoring cosine --scoring bm25
      streamidx evaluate mail.db held-out.csv --text body --label class
    """
    if queries is None and qrels is None and not any(ranking.values()):
        from streamidx.cli.evaluate_labels import evaluate_labelled

        with db.open() as index:
            documents = read_documents(files, options, db.path) if files else None
            evaluate_labelled(index, documents, method, weighting.over(index.weighting), output)
    elif queries is None or qrels is None:
        raise click.UsageError("measuring search takes both --queries and --qrels")
    elif files or method or options != ReadOptions(encoding=options.encoding):
        raise click.UsageError(
            "labelled files, their options and --method are for classification, not for --queries"
        )
    else:
        with db.open() as index:
            texts = read_queries(queries, options.encoding, db.path)
            judgements = read_judgements(qrels, options.encoding, db.path)
            _retrieval(index, texts, judgements, output, weighting, **ranking)


def _retrieval(
    index: Index,
    queries: dict[str, str],
    judgements: dict[str, dict[str, float]],
    output: Output,
    weighting: WeightingFlags,
    scoring: tuple[str, ...],
    k: int | None,
    where: Any,
    **find_options: Any,
) -> None:
    scorings, k = dict.fromkeys(scoring or ["cosine"]), k or DEPTH
    find_options = {name: value for name, value in find_options.items() if value}
    if find_options and "find" not in scorings:
        raise InputError("--words and --rerank need --scoring find")
    review_where(index, where)
    records = []
    for name in scorings:
        # Beside cosine, the others leave the weighting to it; alone, they refuse one.
        chosen = None if name != "cosine" and "cosine" in scorings else weighting.over(index.weighting)
        own = find_options if name == "find" else {}
        quality = evaluate_retrieval(
            index, queries, judgements, k=k, scoring=name, weighting=chosen, where=where, **own
        )
        records.append({"scoring": name} | asdict(quality))
    for remark in mismatches(index, queries, judgements):
        notice(remark)
    header = ["scoring", f"nDCG@{NDCG_RANKS}", f"MAP@{k}", f"recall@{k}", "queries"]
    output.rows(list(records[0]), records, table(header, [list(record.values())[:-1] for record in records]))
