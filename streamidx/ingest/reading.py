"""From paths, URLs and standard input to rows of text, id, metadata and label."""

import os
import threading
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import islice

from streamidx.errors import InputError
from streamidx.ingest import databases, folders, workers
from streamidx.ingest.folders import Home, OnProblem
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import files
from streamidx.ingest.readers.faults import explain
from streamidx.ingest.readers.fields import Notice, Place, Rows, Skipped, one_by_one
from streamidx.ingest.readers.files import STDIN, STDIN_NAME, Input
from streamidx.ingest.readers.formats import FORMATS
from streamidx.ingest.selection import EVERYTHING, Selection
from streamidx.records import Document
from streamidx.segments.batch import Batch
from streamidx.threads import thread_count

_FILES_AHEAD_PER_CORE = 8


def where(name: str, place: Place) -> str:
    return name if place is None else f"{name}, {place_name(place)}"


def place_name(place: Place) -> str | None:
    return f"line {place}" if isinstance(place, int) else place


def find_inputs(
    arguments: Iterable[str | os.PathLike[str]],
    home: Home,
    on_problem: OnProblem,
    query: str | None = None,
    chosen: Selection = EVERYTHING,
) -> list[Input]:
    """Each input once, with folders opened up. An argument that names nothing is an error."""
    found: list[Input] = []
    for argument in [os.fspath(argument) for argument in arguments]:
        if argument == STDIN:
            found.append(Input(STDIN_NAME, STDIN))
        elif databases.is_url(argument):
            name = databases.public_url(argument)
            if argument.startswith(("http:", "https:")):
                raise InputError("web addresses are not fetched: download the file, or pipe it to -")
            if query is None:
                raise InputError(f"{name}: say which rows to read with --query 'SELECT ...'")
            found.append(Input(databases.name_as_typed(argument, query), argument, query=query))
        elif os.path.isdir(argument):
            files = folders.scan(
                folders.absolute(argument), home, lambda p, error: on_problem(home.name(p), error), chosen
            )
            found += [Input(home.name(path), path, status.st_size, scanned=True) for path, status in files]
        else:
            found.append(_named_file(argument, home))
    if query is not None and not any(input.query for input in found):
        raise InputError("--query needs a database URL among the inputs")
    return list({(input.name, input.location): input for input in found}.values())


def _named_file(argument: str, home: Home) -> Input:
    try:
        status = os.stat(argument)
    except OSError as error:
        raise InputError(f"{argument}: {error.strerror}") from None
    if folders.identity(status, argument) in home.own_files():
        raise InputError(f"{argument} is the index itself")
    if not os.path.isfile(argument) or argument.startswith(("/dev/stdin", "/dev/fd/")):
        # A pipe, as from <(...), has a name that the next pipe will have too.
        return Input(STDIN_NAME, argument)
    path = folders.absolute(argument)
    return Input(home.name(path), path, status.st_size)


def read_rows(input: Input, options: ReadOptions, on_bytes: Callable[[int], object] | None = None) -> Rows:
    """A row that is spoilt comes as an error in its place; a fault that ends the input has the place None."""
    if input.query is None:
        yield from files.file_rows(input, options, on_bytes)
        return
    try:
        yield from files.rows_of(
            databases.read_query(input.location, input.query, options), input.name, options
        )
    except Exception as error:
        yield None, explain(error)


def read_all(
    inputs: Sequence[Input],
    options: ReadOptions,
    on_bytes: Callable[[int], object] | None = None,
    stop: threading.Event | None = None,
) -> Generator[tuple[Input, Rows], None, None]:
    """Each input with its rows, in order. Files that need a library are read ahead, by a worker on each core.

    Rows that have not been taken when the next input is asked for are dropped.
    """
    cores = thread_count(None)
    with workers.pool(cores) as submit:
        jobs = (submit(workers.Job(i, options, stop)) if _needs_worker(i, options) else None for i in inputs)
        ahead = deque(islice(jobs, _FILES_AHEAD_PER_CORE * cores - 1))
        for input in inputs:
            ahead += islice(jobs, 1)
            job = ahead.popleft()
            yield input, job.rows() if job else read_rows(input, options, on_bytes)
            if job:
                job.dropped = True
                if on_bytes:
                    on_bytes(input.size)


def _needs_worker(input: Input, options: ReadOptions) -> bool:
    if input.query is not None or input.name == STDIN_NAME:
        return False
    name = files.named_format(input, options) or files.format_of_content(input, options)
    return name in FORMATS and FORMATS[name].isolated


def read_documents(
    paths: Iterable[str | os.PathLike[str]],
    options: ReadOptions | None = None,
    index_path: str | None = None,
    query: str | None = None,
) -> Iterator[Document]:
    """The documents in files and folders, lazily. A bad row raises an InputError that names its place.

    Rows without ids have the id None. Give `index_path` if this process has an index open, and `query`
    with a database URL.
    """

    def refuse(name: str, error: InputError) -> None:
        if isinstance(error, Notice):
            warnings.warn(f"{name}: {error}", stacklevel=3)
        elif not isinstance(error, Skipped):
            raise type(error)(f"{name}: {error}") from None

    for input, rows in read_all(
        find_inputs(paths, Home(index_path), refuse, query), options or ReadOptions()
    ):
        for place, row in one_by_one(rows):
            try:
                if isinstance(row, InputError):
                    raise row
                checked = Batch()
                checked.append(*row)
            except InputError as error:
                refuse(where(input.name, place), error)
            else:
                yield Document(checked.ids[0], row[0], row[2] or {}, checked.labels[0])
