"""The FastAPI application: the routes, their description, the page, and errors as statuses."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import version
from importlib.resources import files
from inspect import Parameter, Signature
from typing import Annotated, Any

import orjson
from fastapi import Body, FastAPI, Path, Query
from fastapi.routing import APIRoute
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Match
from starlette.types import ASGIApp

from streamidx.errors import CorruptionError, InputError, NotFoundError, StorageError, StreamidxError
from streamidx.web import events, metrics, parameters, parsing, replies
from streamidx.web.backend import Backend
from streamidx.web.connections import SeldomLog
from streamidx.web.guard import Guard, refusal
from streamidx.web.parsing import JSON, NDJSON
from streamidx.web.routes import ROUTES, Route

_STATUSES = {
    InputError: 400,
    NotFoundError: 404,
    StreamidxError: 409,
    ClientDisconnect: 499,  # Only the metrics see it.
    CorruptionError: 500,
    StorageError: 503,
    OSError: 503,
}
_MOST_UNREAD = 100
_PAGE_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


class _AnyText(PathConvertor):
    regex = r"[\s\S]*"  # An id may hold line breaks.


register_url_convertor("any_text", _AnyText())


class _DirectRoute(APIRoute):
    """FastAPI describes the models in the endpoint's signature, and the endpoint validates with them.

    FastAPI's own parsing makes a search by GET a fifth slower. It also lets pass bytes that are not UTF-8,
    a parameter given twice, and a number written as a string.
    """

    def get_route_handler(self) -> Any:
        return self.endpoint


def application(backend: Backend, token: str | None, folders: Sequence[str]) -> ASGIApp:
    app = FastAPI(
        title="streamidx",
        version=version("streamidx"),
        summary="A live TF-IDF index. A write is acknowledged once it is on disk.",
        openapi_url=None,
        redirect_slashes=False,
        responses={
            "4XX": {"model": replies.Refusal, "description": "The request is refused"},
            503: {"model": replies.Refusal, "description": "Busy, too slow, or the disk failed; try again"},
        },
    )
    app.router.route_class = _DirectRoute
    measures = metrics.Metrics(backend)
    for route in ROUTES:
        _add_route(app, backend, route)
    _add_upload(app, backend)
    followers = events.Followers(backend)
    _add_follow(app, followers, "GET")
    _add_follow(app, followers, "POST")
    _add_sources(app, backend, folders)
    _add_status(app, backend, measures, token is not None)
    public = {"/health", "/openapi.json", *_add_page(app)}
    log = SeldomLog()
    for kind, status in _STATUSES.items():
        app.add_exception_handler(kind, partial(_on_error, log, status))
    app.add_exception_handler(HTTPException, _on_http_error)
    return metrics.Metered(Guard(app, token, public), measures)


def _add_route(app: FastAPI, backend: Backend, route: Route) -> None:
    model, in_path, in_body = route.takes, "{" in route.path, route.method == "POST"

    def call(data: bytes, changes: bytes) -> Callable[[], Response]:
        parse = parsing.from_path if in_path else parsing.from_body if in_body else parsing.from_query
        asked = [] if model is None else [parse(model, data)]
        if route.changes:
            asked.append(parsing.from_body(route.changes, changes))
        return lambda: _reply(route.answer(backend.index, *asked))

    async def endpoint(request: Request) -> Response:
        data, changes = request.scope["raw_path" if in_path else "query_string"], b""
        if in_body:
            data, _ = await _body(request, JSON)
        elif route.changes:
            parsing.media_type(request.headers, [JSON])
            changes = await request.body()
        if route.writes:
            size = len(data) + len(changes)
            return await backend.write(
                partial(backend.funnel.run, size=size),
                partial(call, data, changes),
            )
        return await backend.read(lambda: call(data, changes)(), request.receive)

    if in_path:
        _declare(
            endpoint, "id", str, Path(min_length=1, description="Percent-encoded UTF-8; slashes may stay.")
        )
    elif model is not None:
        _declare(endpoint, "asked", model, Body() if in_body else Query())
    if route.changes:
        _declare(endpoint, "changes", route.changes, Body())
    app.add_api_route(
        route.path,
        endpoint,
        methods=[route.method],
        name=route.answer.__name__,
        operation_id=route.operation,
        summary=route.answer.__doc__,
        response_model=route.gives,
    )


def _add_upload(app: FastAPI, backend: Backend) -> None:
    async def add(request: Request) -> Response:
        parse = partial(parsing.batch_from, *await _body(request, JSON, NDJSON))
        return _reply({"ids": await backend.write(backend.funnel.submit, parse)})

    _declare(add, "documents", replies.NewDocument | list[replies.NewDocument | str], Body())
    lines = {"schema": {"type": "string", "description": "One document on each line."}}
    app.post(
        "/documents",
        summary="Add or replace documents, all or none",
        operation_id="add",
        response_model=replies.Added,
        openapi_extra={"requestBody": {"content": {NDJSON: lines}}},
    )(add)


def _add_follow(app: FastAPI, followers: events.Followers, method: str) -> None:
    in_body = method == "POST"
    parse = partial(parsing.from_body if in_body else parsing.from_query, parameters.Follow)

    async def follow(request: Request) -> Response:
        data = (await _body(request, JSON))[0] if in_body else request.scope["query_string"]
        resumed = request.headers.get("last-event-id", "")
        return await followers.backend.read(lambda: followers.start(parse(data), resumed), request.receive)

    _declare(follow, "asked", parameters.Follow, Body() if in_body else Query())
    stream = {"type": "string", "description": "Each event's data is JSON with name, hit and cursor."}
    app.add_api_route(
        "/follow",
        follow,
        methods=[method],
        operation_id="follow" + "_by_post" * in_body,
        summary="Arrivals that match standing queries, as server-sent events that resume by Last-Event-ID",
        response_class=Response,
        responses={200: {"content": {events.EVENTS: {"schema": stream}}}},
    )


def _add_sources(app: FastAPI, backend: Backend, folders: Sequence[str]) -> None:
    paths = [os.fsencode(os.path.abspath(folder)).decode(errors="replace") for folder in folders]

    def answer() -> Response:
        total, latest = backend.index.sources.unread(_MOST_UNREAD)
        unread = [{"source": one.source, "place": one.place, "reason": one.reason} for one in latest]
        return _reply({"folders": paths, "total": total, "unread": unread})

    @app.get(
        "/sources",
        name="sources",
        summary="The watched folders, and the latest files and records that could not be read",
        operation_id="sources",
        response_model=replies.Sources,
    )
    async def describe(request: Request) -> Response:
        return await backend.read(answer, request.receive)


def _declare(endpoint: Any, name: str, kind: Any, place: Any) -> None:
    parameter = Parameter(name, Parameter.KEYWORD_ONLY, annotation=Annotated[kind, place])
    earlier = getattr(endpoint, "__signature__", Signature()).parameters.values()
    endpoint.__signature__ = Signature([*earlier, parameter])


def _add_status(app: FastAPI, backend: Backend, measures: metrics.Metrics, has_token: bool) -> None:
    @app.get(
        "/health",
        summary="Whether the server answers",
        operation_id="health",
        response_model=replies.Health,
        openapi_extra={"security": []},
    )
    async def health(request: Request) -> Response:
        return _reply({"status": "ok"})

    @app.get(
        "/metrics",
        name="metrics",
        summary="Metrics for Prometheus",
        operation_id="metrics",
        response_class=Response,
        responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}},
    )
    async def scrape(request: Request) -> Response:
        return Response(await backend.read(measures.text, request.receive), media_type=metrics.MEDIA_TYPE)

    @app.get("/openapi.json", include_in_schema=False)
    async def openapi(request: Request) -> Response:
        description = app.openapi()
        # FastAPI cannot say that an object in a query string is written as JSON.
        for operations in description["paths"].values():
            for parameter in operations.get("get", {}).get("parameters", ()):
                if "schema" in parameter and "object" in parsing.types_in(parameter["schema"]):
                    parameter["content"] = {JSON: {"schema": parameter.pop("schema")}}
        if has_token:
            description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
            description["security"] = [{"token": []}]
        return _reply(description)


def _add_page(app: FastAPI) -> list[str]:
    contents = {
        "/" if file.name == "index.html" else f"/page/{file.name}": (file.read_bytes(), _PAGE_TYPES[suffix])
        for file in (files("streamidx.web") / "page").iterdir()
        if (suffix := file.name.rpartition(".")[2]) in _PAGE_TYPES
    }

    async def page(request: Request) -> Response:
        content, media = contents[request.scope["route"].path]
        return Response(content, media_type=media)

    for path in contents:
        app.add_api_route(path, page, methods=["GET", "HEAD"], include_in_schema=False)
    return list(contents)


async def _body(request: Request, *accepted: str) -> tuple[bytes, str]:
    media = parsing.media_type(request.headers, accepted)
    if request.scope["query_string"]:
        raise InputError("a POST takes everything in its body, and no query string")
    return await request.body(), media


def _reply(value: Any) -> Response:
    # Named tuples are the only values that orjson does not know.
    return Response(orjson.dumps(value, default=lambda record: record._asdict()), media_type=JSON)


async def _on_error(log: SeldomLog, status: int, request: Request, error: Exception) -> Response:
    if status >= 500:
        log.error(request.scope["route"].name, error)
    return refusal(status, str(error))


async def _on_http_error(request: Request, error: Any) -> Response:
    if error.status_code == 404:
        return refusal(404, "no such path; /openapi.json lists them")
    if error.status_code == 405:
        routes = [r for r in request.app.routes if r.matches(request.scope)[0] is not Match.NONE]
        allowed = ", ".join(sorted({method for route in routes for method in route.methods or ()}))
        return refusal(405, f"this path takes {allowed}", {"Allow": allowed})
    return refusal(error.status_code, error.detail)
