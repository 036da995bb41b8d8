"""Other databases, through SQLAlchemy: their names as sources, and the rows of a query."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

import xxhash

from streamidx.errors import InputError
from streamidx.ingest.folders import Home
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import tables
from streamidx.ingest.readers.fields import Records

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection

FETCH_ROWS = 1000
# The location of a SQLite source has its file's in the middle.
SQLITE_LOCATION = re.compile(r"(sqlite:///)(.*)( query [0-9a-f]{16})", re.DOTALL)

_URL = re.compile(r"[a-zA-Z][\w+]+://")
_SECRET = re.compile("pass|pwd|secret|token|key|credential", re.IGNORECASE)
# Parameters that say how to reach the data, and not which data it is.
_TRANSPORT = re.compile(
    "ssl|tls|cert|encrypt|auth|timeout|keepalive|application|charset|encoding|driver|binding|^(user|uid)",
    re.IGNORECASE,
)
# Without these, a server that has vanished from the network is awaited for hours.
_LIBPQ_PATIENCE = {"connect_timeout": "10", "keepalives_idle": "20", "keepalives_interval": "5"}


class DatabaseError(InputError):
    """`passing` if the same call may well work later: the server is away, or the file is locked."""

    passing = False


def is_url(argument: str) -> bool:
    return _URL.match(argument) is not None


def public_url(url: str) -> str:
    """The URL without its user, password and parameters, which may hold a password too."""
    parsed = _parsed(url)
    port = f":{parsed.port}" if parsed.port else ""
    return f"{parsed.get_backend_name()}://{parsed.host or ''}{port}/{parsed.database or ''}"


def name_as_typed(url: str, query: str) -> str:
    """What messages say until the database has answered, and the name of its source in format 1."""
    return f"{public_url(url)} query {xxhash.xxh32_hexdigest(os.fsencode(' '.join(query.split())))}"


def location_of(url: str, query: str, home: Home) -> str:
    """What tells a query's rows from all others, since two tables may both count from 1.

    A URL does not: the current folder, the environment and the user's own schema all have a say.
    """
    parsed, facts = _parsed(url), [" ".join(query.split())]
    if file := sqlite_file(url):
        place = f"sqlite:///{home.location_of(file)}"
    else:
        place = public_url(url)
        facts += sorted(
            f"{name.lower()}={value}"
            for name, value in _parameters(parsed)
            if not (_SECRET.search(name) or _TRANSPORT.search(name))
        )
        with connected(url) as connection:
            facts.append(str(connection.dialect.default_schema_name))
            if parsed.get_backend_name() == "postgresql":
                facts += map(str, connection.exec_driver_sql("SELECT current_database()").one())
                if not (parsed.host or "host" in parsed.query):
                    facts += [os.environ.get(name, "") for name in ("PGHOST", "PGSERVICE")]
                if not (parsed.port or "port" in parsed.query):
                    facts.append(os.environ.get("PGPORT", "5432"))
    return f"{place} query {xxhash.xxh3_64_hexdigest(os.fsencode(ascii(facts)))}"


def sqlite_file(url: str) -> str | None:
    parsed = _parsed(url)
    if parsed.get_backend_name() != "sqlite" or not (path := parsed.database):
        return None
    return os.path.realpath(unquote(re.sub("^file:(//)?", "", path)) if "uri" in parsed.query else path)


def _parameters(parsed: "URL") -> Iterator[tuple[str, str]]:
    for name, values in parsed.normalized_query.items():
        for value in values:
            if name == "odbc_connect":
                yield from re.findall(r"\s*([^=;]+?)\s*=(\{.*?\}(?=;|$)|[^;]*)", value)
            else:
                yield name, value


def _parsed(url: str) -> "URL":
    from sqlalchemy import exc, make_url

    try:
        parsed = make_url(url)
    except (exc.ArgumentError, ValueError):
        parsed = None
    # With a bare @ in the password, the rest of the password would pass for the host.
    if parsed is None or (parsed.host and "@" in f"{parsed.host}{parsed.database}"):
        raise InputError("a database URL looks like postgresql://user:password@host/name, with %40 for an @")
    # Hosting services hand out the short name, which SQLAlchemy does not know.
    return parsed.set(drivername="postgresql") if parsed.drivername == "postgres" else parsed


@contextmanager
def connected(url: str) -> Iterator["Connection"]:
    """A connection that commits nothing. Its faults leave as a DatabaseError, with no password in it."""
    import sqlalchemy

    parsed, connection = _parsed(url), None
    is_sqlite = parsed.get_backend_name() == "sqlite"
    try:
        if is_sqlite and parsed.database and "uri" not in parsed.query:
            # Otherwise a mistyped path would leave an empty database behind.
            location = f"file:{quote(parsed.database)}"
            parsed = parsed.set(database=location).update_query_dict({"mode": "ro", "uri": "true"})
        elif parsed.get_driver_name().startswith("psycopg"):
            parsed = parsed.set(query={**_LIBPQ_PATIENCE, **parsed.query})
        with sqlalchemy.create_engine(parsed, poolclass=sqlalchemy.NullPool).connect() as connection:
            yield connection
    except ImportError as error:
        raise InputError(f"its database driver is not installed: pip install {error.name}") from None
    except sqlalchemy.exc.SQLAlchemyError as error:
        cause: Any = getattr(error, "orig", None)
        message = str(cause or error.args[0]).strip().partition("\n")[0]
        secrets = [parsed.password, *(value for name, value in _parameters(parsed) if _SECRET.search(name))]
        for secret in filter(None, secrets):
            message = message.replace(secret, "***")
        fault = DatabaseError(message)
        if is_sqlite:
            fault.passing = "locked" in message
        else:
            fault.passing = isinstance(error, sqlalchemy.exc.DBAPIError) and (
                connection is None or error.connection_invalidated
            )
        raise fault from None


def read_query(url: str, query: str, options: ReadOptions) -> Records:
    with connected(url) as connection:
        result = connection.execution_options(yield_per=FETCH_ROWS, no_parameters=True).exec_driver_sql(query)
        table = tables.Table(list(result.keys()), options, tables.json_value)
        for number, cells in enumerate(result, 1):
            if (record := table.record(cells)) is not None:
                yield f"row {number}", record
