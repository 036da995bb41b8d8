"""From the bytes of a request to parameters or documents, or to an error that names the place."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from io import BytesIO
from typing import Any, TypeVar
from urllib.parse import parse_qsl, unquote

import orjson
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request

from streamidx.errors import InputError
from streamidx.ingest.readers import integers
from streamidx.segments.batch import Batch
from streamidx.web.parameters import Parameters

Model = TypeVar("Model", bound=Parameters)

JSON = "application/json"
NDJSON = "application/x-ndjson"

_NDJSON_ALIASES = [f"application/{name}" for name in ("ndjson", "jsonl", "jsonlines", "x-jsonlines")]


async def fields_of(request: Request) -> tuple[Callable[[type[Model], bytes], Model], bytes]:
    """A request's fields as they came, after the function that parses them."""
    if request.path_params:
        return from_path, request.scope["raw_path"]
    if request.method == "POST":
        return from_body, (await body_of(request, JSON))[0]
    return from_query, request.scope["query_string"]


async def body_of(request: Request, *accepted: str) -> tuple[bytes, str]:
    """The body and its type. None that a browser would send to another site without asking is accepted."""
    given = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    media = NDJSON if given in _NDJSON_ALIASES else given
    if media not in accepted:
        raise HTTPException(415, f"Content-Type must be {' or '.join(accepted)}, not {given or 'missing'}")
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise HTTPException(415, "Content-Encoding is not supported: send the body uncompressed")
    if request.method == "POST" and request.scope["query_string"]:
        raise InputError("a POST takes everything in its body, and no query string")
    return await request.body(), media


def from_path(model: type[Model], raw_path: bytes) -> Model:
    """The id in /documents/ID. Bytes that are not UTF-8 must not be taken for another id."""
    try:
        return model.model_construct(id=unquote(raw_path, errors="strict").split("/", 2)[2])
    except UnicodeDecodeError:
        raise InputError("the id is not percent-encoded UTF-8") from None


def from_query(model: type[Model], query: bytes) -> Model:
    """A field that may be a list is repeated, and one that is an object is written as JSON."""
    try:
        pairs = parse_qsl(query.decode(), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise InputError("the query string is not percent-encoded UTF-8") from None
    given: dict[str, Any] = {}
    for name, value in pairs:
        types = _types(model).get(name, ())
        if "array" in types:
            given.setdefault(name, []).extend(
                filter(None, value.split(",") if name == "include" else [value])
            )
        elif name in given:
            raise InputError(f"{name} is given more than once")
        else:
            given[name] = _json(value.encode(), name) if "object" in types else value
    return _validated(model, given, strict=False)


def types_in(schema: dict[str, Any]) -> set[str]:
    """The JSON types that a field may have. A reference is to a model, which is an object."""
    if "anyOf" in schema:
        return {name for choice in schema["anyOf"] for name in types_in(choice)}
    return {"object" if "$ref" in schema else schema.get("type", "string")}


@cache
def _types(model: type[Parameters]) -> dict[str, set[str]]:
    return {name: types_in(schema) for name, schema in model.model_json_schema()["properties"].items()}


def from_body(model: type[Model], body: bytes) -> Model:
    given = _json(body, "the body")
    if not isinstance(given, dict):
        raise InputError("the body must be a JSON object")
    return _validated(model, given, strict=True)


def batch_from(body: bytes, media: str) -> Batch:
    """All the documents of a body, or an error that names the first bad one."""
    records: Iterable[tuple[int, Any]]
    if media == NDJSON:
        unit, records = "line", _json_lines(body)
    else:
        value = _json(body, "the body")
        if not isinstance(value, dict | list):
            raise InputError("the body must be a document or an array of them")
        unit, records = "document", enumerate(value if isinstance(value, list) else [value], 1)
    batch = Batch()
    for number, record in records:
        try:
            batch.append_record(record)
        except InputError as error:
            id = record.get("id") if isinstance(record, dict) else None
            name = f"{unit} {number}" + (f" (id {repr(id)[:80]})" if isinstance(id, str | int) else "")
            raise type(error)(f"{name}: {error}; nothing was written") from None
    return batch


def _json_lines(body: bytes) -> Iterator[tuple[int, Any]]:
    # Much faster than `splitlines`, and holds one line at a time.
    lines = BytesIO(body.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in body else body)
    loads = integers.loads if integers.may_have_long(body) else orjson.loads
    for number, line in enumerate(lines, 1):
        try:
            yield number, loads(line)
        except orjson.JSONDecodeError:
            if line.removeprefix(BOM_UTF8).strip():
                yield number, _json(line.rstrip(), f"line {number}")


def _json(data: bytes, what: str) -> Any:
    try:
        return integers.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{what} is not UTF-8 (at byte {error.start + 1})") from None
    except orjson.JSONDecodeError as error:
        place = f"line {error.lineno}, " * (error.lineno > 1) + f"column {error.colno}"
        hint = f"; send JSON Lines as {NDJSON}" * ("after document" in error.msg and error.lineno > 1)
        raise InputError(f"{what} is not valid JSON: {error.msg} at {place}{hint}") from None


def _validated(model: type[Model], given: dict[str, Any], strict: bool) -> Model:
    if "query" in given and "q" in model.model_fields:  # Python's name for it
        if "q" in given:
            raise InputError("give either q or query")
        given["q"] = given.pop("query")
    if unknown := given.keys() - model.model_fields.keys():
        known = ", ".join(sorted(model.model_fields))
        raise InputError(f"unknown parameter {min(unknown)[:80]!r}: choose from {known}")
    try:
        return model.model_validate(given, strict=strict or None)
    except ValidationError as error:
        fault = error.errors(include_url=False, include_input=False)[0]
        # Past the field's name come the names of a union's members, which would tell a user nothing.
        name = ".".join(map(str, fault["loc"][: 2 if fault["loc"][:1] == ("weighting",) else 1]))
        cause = fault["msg"].removeprefix("Value error, ")
        raise InputError(f"{name}: {cause}" if name else cause) from None
