"""Other databases, through SQLAlchemy: their names as sources, and the rows of a query."""

import re
from typing import TYPE_CHECKING
from urllib.parse import quote

from streamidx.errors import InputError
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import tables
from streamidx.ingest.readers.fields import Records

if TYPE_CHECKING:
    from sqlalchemy import URL

_FETCH_ROWS = 1000
_URL = re.compile(r"[a-zA-Z][\w+]+://")


def is_url(argument: str) -> bool:
    return _URL.match(argument) is not None


def public_url(url: str) -> str:
    """The URL without its user, password and parameters, which may hold a password too."""
    parsed = _parsed(url)
    port = f":{parsed.port}" if parsed.port else ""
    return f"{parsed.get_backend_name()}://{parsed.host or ''}{port}/{parsed.database or ''}"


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


def read_query(url: str, query: str, options: ReadOptions) -> Records:
    import sqlalchemy

    parsed = _parsed(url)
    if parsed.get_backend_name() == "sqlite" and parsed.database and "uri" not in parsed.query:
        # Otherwise a mistyped path would leave an empty database behind.
        location = f"file:{quote(parsed.database)}"
        parsed = parsed.set(database=location).update_query_dict({"mode": "ro", "uri": "true"})
    try:
        engine = sqlalchemy.create_engine(parsed, poolclass=sqlalchemy.NullPool)
        with engine.connect() as connection:
            streaming = connection.execution_options(yield_per=_FETCH_ROWS, no_parameters=True)
            result = streaming.exec_driver_sql(query)
            table = tables.Table(list(result.keys()), options, tables.json_value)
            for number, cells in enumerate(result, 1):
                if (record := table.record(cells)) is not None:
                    yield f"row {number}", record
    except ImportError as error:
        raise InputError(f"its database driver is not installed: pip install {error.name}") from None
    except sqlalchemy.exc.SQLAlchemyError as error:
        message = str(getattr(error, "orig", None) or error.args[0]).strip().partition("\n")[0]
        raise InputError(message.replace(parsed.password, "***") if parsed.password else message) from None
