"""The FastAPI application: the endpoints, the page, and errors as statuses."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import version
from importlib.resources import files
from typing import Annotated, Any

import orjson
from fastapi import Body, FastAPI, Path, Query
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Match
from starlette.types import ASGIApp

from streamidx.errors import CorruptionError, InputError, NotFoundError, StorageError, StreamidxError
from streamidx.web import description, events, metrics, parameters, parsing, replies
from streamidx.web.backend import Backend
from streamidx.web.connections import ThrottledLog
from streamidx.web.description import takes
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
_ID = Annotated[str, Path(min_length=1, description="Percent-encoded UTF-8; slashes may stay.")]
_PAGE_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


class _AnyText(PathConvertor):
    regex = r"[\s\S]*"  # An id may hold line breaks.


register_url_convertor("any_text", _AnyText())


def application(backend: Backend, token: str | None, folders: Sequence[str]) -> ASGIApp:
    app = FastAPI(
        title="streamidx",
        version=version("streamidx"),
        summary="A live TF-IDF index. A write is acknowledged once it is on disk.",
        openapi_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        responses={
            "4XX": {"model": replies.Refusal, "description": "The request is refused"},
            503: {"model": replies.Refusal, "description": "Busy, too slow, or the disk failed; try again"},
        },
    )
    app.router.route_class = description.DirectRoute
    measures = metrics.Metrics(backend)
    for route in ROUTES:
        _add_route(app, backend, route)
    _add_streams(app, backend)
    _add_status(app, backend, measures, folders, token is not None)
    public = {"/health", "/openapi.json", *_add_page(app)}
    log = ThrottledLog()
    for kind, status in _STATUSES.items():
        app.add_exception_handler(kind, partial(_on_error, log, status))
    app.add_exception_handler(HTTPException, _on_http_error)
    return metrics.RequestTimer(Guard(app, token, public), measures)


def _add_route(app: FastAPI, backend: Backend, route: Route) -> None:
    async def endpoint(request: Request) -> Response:
        parse, data = await parsing.fields_of(request)
        changes = (await parsing.body_of(request, JSON))[0] if route.changes else b""

        def prepare() -> Callable[[], Response]:
            arguments = [parse(route.takes, data)] if route.takes else []
            if route.changes:
                arguments.append(parsing.from_body(route.changes, changes))
            return lambda: _reply(route.answer(backend.index, *arguments))

        if route.writes:
            return await backend.write(partial(backend.funnel.run, size=len(data) + len(changes)), prepare)
        return await backend.read(lambda: prepare()(), request.receive)

    described: dict[str, Any] = {}
    if "{" in route.path:
        described["id"] = _ID
    elif route.takes:
        described["params"] = Annotated[route.takes, Body() if route.method == "POST" else Query()]
    if route.changes:
        described["changes"] = Annotated[route.changes, Body()]
    app.add_api_route(
        route.path,
        takes(**described)(endpoint),
        methods=[route.method],
        name=route.answer.__name__,
        operation_id=route.operation,
        summary=route.answer.__doc__,
        response_model=route.gives,
    )


def _add_streams(app: FastAPI, backend: Backend) -> None:
    """Documents in, and the matches of standing queries out."""
    followers = events.Followers(backend)
    summary = "Arrivals that match standing queries, as server-sent events that resume by Last-Event-ID"
    lines = {"schema": {"type": "string", "description": "One document on each line."}}
    stream = {"type": "string", "description": "Each event's data is JSON with name, hit and cursor."}

    @app.post(
        "/documents",
        summary="Add or replace documents, all or none",
        response_model=replies.Added,
        openapi_extra={"requestBody": {"content": {NDJSON: lines}}},
    )
    @takes(documents=Annotated[replies.NewDocument | list[replies.NewDocument | str], Body()])
    async def add(request: Request) -> Response:
        parse = partial(parsing.batch_from, *await parsing.body_of(request, JSON, NDJSON))
        return _reply({"ids": await backend.write(backend.funnel.submit, parse)})

    for method, operation, place in (("GET", "follow", Query()), ("POST", "follow_by_post", Body())):

        @app.api_route(
            "/follow",
            methods=[method],
            operation_id=operation,
            summary=summary,
            response_class=Response,
            responses={200: {"content": {events.EVENTS: {"schema": stream}}}},
        )
        @takes(params=Annotated[parameters.Follow, place])
        async def follow(request: Request) -> Response:
            parse, data = await parsing.fields_of(request)
            resumed = request.headers.get("last-event-id", "")
            return await backend.read(
                lambda: followers.start(parse(parameters.Follow, data), resumed), request.receive
            )


def _add_status(
    app: FastAPI, backend: Backend, measures: metrics.Metrics, folders: Sequence[str], has_token: bool
) -> None:
    """What the server says of itself."""
    paths = [os.fsencode(os.path.abspath(folder)).decode(errors="replace") for folder in folders]

    @app.get(
        "/sources",
        summary="The watched folders, and the latest files and records that could not be read",
        response_model=replies.Sources,
    )
    async def sources(request: Request) -> Response:
        total, latest = await backend.read(
            lambda: backend.index.sources.unread(_MOST_UNREAD), request.receive
        )
        unread = [{"source": one.source, "place": one.place, "reason": one.reason} for one in latest]
        return _reply({"folders": paths, "total": total, "unread": unread})

    @app.get(
        "/health",
        summary="Whether the server answers",
        response_model=replies.Health,
        openapi_extra={"security": []},
    )
    async def health(request: Request) -> Response:
        return _reply({"status": "ok"})

    @app.get(
        "/metrics",
        name="metrics",
        summary="Metrics for Prometheus",
        response_class=Response,
        responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}},
    )
    async def scrape(request: Request) -> Response:
        return Response(await backend.read(measures.text, request.receive), media_type=metrics.MEDIA_TYPE)

    @app.get("/openapi.json", include_in_schema=False)
    async def openapi(request: Request) -> Response:
        return _reply(description.openapi(app, has_token))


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


def _reply(value: Any) -> Response:
    # Named tuples are the only values that orjson does not know.
    return Response(orjson.dumps(value, default=lambda record: record._asdict()), media_type=JSON)


async def _on_error(log: ThrottledLog, status: int, request: Request, error: Exception) -> Response:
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
