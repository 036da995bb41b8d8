"""`get`, `update`, `delete` and `expire`."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import click
import orjson

from streamidx.cli.command import command
from streamidx.cli.conditions import review_where, where_option
from streamidx.cli.opening import Location
from streamidx.cli.options import COUNT, text_or_stdin
from streamidx.cli.output import Output
from streamidx.cli.terminal import notice, printable, table
from streamidx.errors import InputError, NotFoundError, unknown_id
from streamidx.protocol import AnyIndex
from streamidx.records import PASSAGE_MARK, Document
from streamidx.times import age_or_moment
from streamidx.wording import counted

_FIELDS = ("id", "text", "metadata", "label", "added")


@command("--scheduler")
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
def get(db: Location, ids: tuple[str, ...], output: Output) -> None:
    """Print documents. - reads their ids from standard input, one to a line.

    With --json, a single ID gives an object, and anything else an array.

    \b
    Example:
      streamidx get news.db 1
      streamidx get news.db 1 2 --nl
    """
    documents = []
    with db.open_any() as index:
        for id in _listed(ids):
            if (document := index.get(id)) is None:
                raise NotFoundError(f"{unknown_id(id)}{_passages_hint(index, [id])}")
            documents.append(document)
    records = list(map(asdict, documents))
    if len(ids) == 1 and ids != ("-",):
        output.record(records[0], _lines(documents))
    else:
        output.rows(_FIELDS, records, _lines(documents))


@command("--scheduler")
@click.argument("id")
@click.option(
    "--set", "pairs", metavar="KEY=VALUE", multiple=True, help="Typed as a CSV cell is. Repeatable."
)
@click.option("--unset", metavar="KEY", multiple=True, help="Remove this key. Repeatable.")
@click.option("--metadata", metavar="JSON", help="An object to merge as it is, in which null removes a key.")
@click.option("--label", metavar="LABEL", help="The new label.")
@click.option("--no-label", is_flag=True, help="Remove the label.")
def update(
    db: Location,
    id: str,
    pairs: tuple[str, ...],
    unset: tuple[str, ...],
    metadata: str | None,
    label: str | None,
    no_label: bool,
    output: Output,
) -> None:
    """Change a document's metadata or label, in one commit, and print it.

    Its text, its other keys and its time of arrival stay.

    \b
    Example:
      streamidx update news.db 1 --set year=2021 --unset draft
      streamidx update news.db 1 --metadata '{"tags": ["pets"], "zip": "10115"}' --label pets
    """
    if label is not None and no_label:
        raise click.UsageError("give either --label or --no-label")
    if not (pairs or unset or no_label) and metadata is None and label is None:
        raise click.UsageError("give --set, --unset, --metadata, --label or --no-label")
    relabelled: dict[str, Any] = {"label": label} if no_label or label is not None else {}
    changes = _changes(metadata, pairs) | dict.fromkeys(unset)
    with db.open_any("write") as index:
        index.update(id, metadata=changes, **relabelled)
        if (document := index.get(id)) is None:
            raise unknown_id(id)
    output.record(asdict(document), _lines([replace(document, text=None)]))


def _changes(metadata: str | None, pairs: tuple[str, ...]) -> dict[str, Any]:
    from streamidx.ingest.readers import cells, integers

    try:
        changes = {} if metadata is None else integers.loads(metadata)
    except orjson.JSONDecodeError as error:
        raise InputError(f"--metadata is not JSON: {error}") from None
    if not isinstance(changes, dict):
        raise InputError('--metadata must be a JSON object, such as {"year": 2021}')
    for pair in pairs:
        key, sign, text = pair.partition("=")
        if not (key and sign):
            raise InputError(f"--set takes KEY=VALUE, not {pair!r}")
        changes[key] = text if (value := cells.typed(text)) is None else value
    return changes


def _lines(documents: list[Document]) -> Iterator[str]:
    for number, document in enumerate(documents):
        head = {
            "id": document.id,
            "label": document.label,
            "added": document.added and document.added.astimezone().isoformat(" ", "seconds"),
            "metadata": document.metadata and orjson.dumps(document.metadata).decode(),
        }
        if number:
            yield ""
        yield from table((), [(name, value) for name, value in head.items() if value])
        if document.text:
            yield "\n" + printable(document.text.replace("\r\n", "\n").rstrip("\n"), "\n\t")


def _listed(ids: tuple[str, ...]) -> list[str]:
    if ids != ("-",):
        return list(ids)
    return [id for id in text_or_stdin("-").replace("\r\n", "\n").split("\n") if id]


_dry_run_option = click.option("--dry-run", is_flag=True, help="Count the documents, and delete nothing.")


@command("--scheduler")
@click.argument("ids", metavar="[ID]...", nargs=-1)
@where_option
@_dry_run_option
def delete(db: Location, ids: tuple[str, ...], where: Any, dry_run: bool, output: Output) -> None:
    """Delete the documents with these ids, or those that pass --where, in one commit.

    - reads ids from standard input, one to a line. An unknown id is no error. Run `compact` afterwards
    to erase the text from the file.

    \b
    Example:
      streamidx delete news.db 3 4
      streamidx delete news.db --where 'year<2020' --where label=spam
      streamidx delete news.db --where 'published<7d' --dry-run
    """
    if bool(ids) == (where is not None):
        raise click.UsageError("give either ids or --where")
    listed = set(_listed(ids))
    with db.open_any("read" if dry_run else "write") as index:
        if where is not None:
            review_where(index, where, deleting=True)
            deleted = index.delete_where(where, dry_run=dry_run)
        else:
            deleted = sum(id in index for id in listed) if dry_run else index.delete(*listed)
        _report(deleted, dry_run, output)
        if deleted < len(listed) and not output.format:
            notice(
                f"{counted(len(listed) - deleted, 'id')} matched no document{_passages_hint(index, listed)}."
            )


def _passages_hint(index: AnyIndex, ids: Iterable[str]) -> str:
    for id in islice(ids, 10):
        if (first := f"{id}{PASSAGE_MARK}1") in index:
            return f"; {id} was cut into passages, such as {first}, which --where source=... chooses"
    return ""


@command("--scheduler")
@click.option("--older-than", metavar="AGE", help="An age such as 90m, 12h, 30d or 2w, or a date or time.")
@click.option(
    "--time-field", metavar="FIELD", help="Go by the time in this field. Documents without one stay."
)
@click.option("--keep-last", type=COUNT, metavar="N", help="Delete all but the N that were added last.")
@_dry_run_option
def expire(
    db: Location,
    older_than: str | None,
    time_field: str | None,
    keep_last: int | None,
    dry_run: bool,
    output: Output,
) -> None:
    """Delete documents by age or by count. Given both, either one deletes.

    Age goes by when a document was added or last replaced, and a date or time is then local. With
    --time-field it is UTC, unless it names a zone.

    \b
    Example:
      streamidx expire news.db --older-than 30d
      streamidx expire news.db --older-than 30d --time-field published --dry-run
      streamidx expire news.db --older-than 2026-01-31 --keep-last 100000
    """
    if older_than is None and (keep_last is None or time_field is not None):
        needed = "--older-than or --keep-last" if time_field is None else "--older-than with --time-field"
        raise click.UsageError(f"give {needed}")
    is_local = time_field in (None, "_added")
    limit = None if older_than is None else age_or_moment(older_than, None if is_local else UTC)
    with db.open_any("read" if dry_run else "write") as index:
        if time_field is not None:
            review_where(index, {time_field: {"$lt": datetime.now(UTC)}})
        _report(index.expire(limit, keep_last, by=time_field, dry_run=dry_run), dry_run, output)


def _report(deleted: int, dry_run: bool, output: Output) -> None:
    line = f"{'Would delete' if dry_run else 'Deleted'} {counted(deleted, 'document')}."
    output.record({"deleted": deleted} | ({"dry_run": True} if dry_run else {}), [line])
