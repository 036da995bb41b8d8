"""The routes. They only pass calls on."""

import logging
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import orjson
from fastapi import FastAPI
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Match, Route
from starlette.types import ASGIApp

from streamidx.errors import CorruptionError, InputError, NotFoundError, StorageError, StreamidxError
from streamidx.web import metrics, openapi, parsing, replies, verbs
from streamidx.web.backend import Backend
from streamidx.web.guard import Guard, refusal
from streamidx.web.parameters import Named, Parameters
from streamidx.web.parsing import JSON, NDJSON

_STATUSES = {
    InputError: 400,
    NotFoundError: 404,
    StorageError: 503,
    CorruptionError: 500,
    StreamidxError: 409,
}
_PAGE_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


class _AnyText(PathConvertor):
    regex = r"[\s\S]*"  # An id may hold line breaks.


register_url_convertor("streamidx_id", _AnyText())


def application(backend: Backend, token: str | None) -> ASGIApp:
    app = FastAPI(
        title="streamidx",
        version=version("streamidx"),
        summary="A live TF-IDF index. A write is acknowledged once it is on disk.",
        openapi_url=None,
        redirect_slashes=False,
        responses=openapi.refusals(401, 403, 503) if token else openapi.refusals(403, 503),
    )
    measures = metrics.Metrics(backend)
    for verb in verbs.VERBS:
        _add_verb(app, backend, verb)
    _add_documents(app, backend)
    _add_status(app, backend, measures)
    public = {"/health", _add_description(app, token is not None), *_add_page(app)}
    for kind, status in _STATUSES.items():
        app.add_exception_handler(kind, partial(_on_error, status))
    app.add_exception_handler(ClientDisconnect, partial(_on_error, 400))
    app.add_exception_handler(HTTPException, _on_http_error)
    return metrics.Metered(Guard(app, token, public), measures)


def _add_verb(app: FastAPI, backend: Backend, verb: verbs.Verb) -> None:
    async def answer(parse: Callable[[Any, bytes], Parameters], data: bytes) -> Response:
        return await backend.read(
            lambda: _reply(verb.answer(backend.index, parse(verb.takes, data).keywords()))
        )

    async def by_get(request: Request) -> Response:
        return await answer(parsing.from_query, request.scope["query_string"])

    async def by_post(request: Request) -> Response:
        return await answer(parsing.from_body, (await _body(request, JSON))[0])

    name = verb.path[1:].replace("-", "_")
    add = partial(app.add_api_route, verb.path, name=name, summary=verb.summary, response_model=verb.gives)
    add(
        by_get,
        operation_id=name,
        openapi_extra=openapi.in_query(verb.takes),
        responses=openapi.refusals(400, 404, 409),
    )
    add(
        by_post,
        methods=["POST"],
        operation_id=f"{name}_by_post",
        openapi_extra=openapi.in_body(verb.takes),
        responses=openapi.refusals(400, 404, 409, 413, 415),
    )


def _add_documents(app: FastAPI, backend: Backend) -> None:
    def id_of(request: Request) -> str:
        if request.path_params:
            return parsing.path_id(request.scope["raw_path"])
        return str(parsing.from_query(Named, request.scope["query_string"]).id)

    async def add(request: Request) -> Response:
        parse = partial(parsing.batch_from, *await _body(request, JSON, NDJSON))
        return _reply({"ids": await backend.write(backend.funnel.submit, parse)})

    async def get(request: Request) -> Response:
        return await backend.read(lambda: _reply(verbs.document(backend.index, id_of(request))))

    async def delete(request: Request) -> Response:
        return _reply({"deleted": await backend.write(backend.funnel.delete, lambda: [id_of(request)])})

    app.post(
        "/documents",
        summary="Add or replace documents, all or none",
        operation_id="add",
        response_model=replies.Added,
        openapi_extra=openapi.documents_in_body(),
        responses=openapi.refusals(400, 409, 413, 415),
    )(add)
    # Clients rewrite a path such as /documents/.., so an id may also be given in the query string.
    for path, suffix, id in (
        ("/documents/{id:streamidx_id}", "", openapi.ID_IN_PATH),
        ("/documents", "_by_query", openapi.in_query(Named)),
    ):
        app.get(
            path,
            summary="The document with an id",
            operation_id=f"get{suffix}",
            response_model=replies.Document,
            openapi_extra=id,
            responses=openapi.refusals(400, 404),
        )(get)
        app.delete(
            path,
            summary="Delete a document; an unknown id counts 0",
            operation_id=f"delete{suffix}",
            response_model=replies.Deleted,
            openapi_extra=id,
            responses=openapi.refusals(400, 409),
        )(delete)


def _add_status(app: FastAPI, backend: Backend, measures: metrics.Metrics) -> None:
    @app.get("/stats", summary="Figures about the index", operation_id="stats", response_model=replies.Stats)
    async def stats() -> Response:
        return _reply(await backend.read(backend.index.stats))

    @app.get("/labels", summary="Documents by label", operation_id="labels", response_model=replies.Labels)
    async def labels() -> Response:
        return _reply({"labels": await backend.read(backend.index.labels)})

    @app.get(
        "/health",
        summary="Whether the server answers",
        operation_id="health",
        response_model=replies.Health,
        openapi_extra={"security": []},
    )
    async def health() -> Response:
        return _reply({"status": "ok"})

    @app.get(
        "/metrics",
        name="metrics",
        summary="Metrics for Prometheus",
        operation_id="metrics",
        response_class=Response,
        responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}},
    )
    async def scrape() -> Response:
        return Response(await backend.read(measures.text), media_type=metrics.MEDIA_TYPE)


def _add_description(app: FastAPI, has_token: bool) -> str:
    @app.get("/openapi.json", name="openapi", include_in_schema=False)
    def description() -> Response:
        models: list[Any] = [replies.NewDocument, *(verb.takes for verb in verbs.VERBS)]
        return _reply(openapi.describe(app, models, has_token))

    return "/openapi.json"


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


async def _on_error(status: int, request: Request, error: Exception) -> Response:
    if status >= 500:
        logging.getLogger("streamidx").error("%s failed: %s", request.scope["route"].name, error)
    return refusal(status, str(error))


async def _on_http_error(request: Request, error: Any) -> Response:
    if error.status_code == 404:
        return refusal(404, "no such path; /openapi.json lists them")
    if error.status_code == 405:
        routes: list[Route] = [r for r in request.app.routes if r.matches(request.scope)[0] is not Match.NONE]
        allowed = ", ".join(sorted({method for route in routes for method in route.methods or ()}))
        return refusal(405, f"this path takes {allowed}", {"Allow": allowed})
    return refusal(error.status_code, error.detail)
