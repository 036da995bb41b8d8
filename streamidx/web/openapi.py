"""The request side of the OpenAPI description. Routes parse their own input, so FastAPI cannot see it."""

from collections.abc import Iterable
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from streamidx.web.parsing import JSON, LISTS, NDJSON, OBJECTS
from streamidx.web.replies import NewDocument, Refusal

Schema = dict[str, Any]

_REFERENCE = "#/components/schemas/{model}"
_REFUSALS = {
    400: "Bad input",
    401: "The token is missing or wrong",
    403: "The request names another Host, or comes from another site's page",
    404: "No document has the id or label",
    409: "The index cannot do this as it is",
    413: "The body is too large",
    415: "The body has the wrong Content-Type",
    503: "The index is busy or its disk has failed; try again",
}

ID_IN_PATH: Schema = {
    "parameters": [
        {
            "name": "id",
            "in": "path",
            "required": True,
            "description": "Percent-encoded UTF-8. Slashes may stay as they are.",
            "schema": {"type": "string", "minLength": 1},
        }
    ]
}


def refusals(*statuses: int) -> dict[int | str, Schema]:
    return {status: {"model": Refusal, "description": _REFUSALS[status]} for status in sorted(statuses)}


def in_query(model: type[BaseModel]) -> Schema:
    whole = model.model_json_schema(ref_template=_REFERENCE)
    parameters = []
    for name, schema in whole["properties"].items():
        parameter = {"name": name, "in": "query", "required": name in whole.get("required", ())}
        if "description" in schema:
            parameter["description"] = schema.pop("description")
        # A query string has no null, no integer ids, and no list that differs from its one item.
        if choices := schema.pop("anyOf", None):
            schema |= choices[-1 if name in LISTS else 0]
        if schema.get("default", ...) is None:
            del schema["default"]
        parameters.append(
            parameter | ({"content": {JSON: {"schema": schema}}} if name in OBJECTS else {"schema": schema})
        )
    return {"parameters": parameters}


def in_body(model: type[BaseModel]) -> Schema:
    return _body({JSON: _reference(model)})


def documents_in_body() -> Schema:
    document = _reference(NewDocument)
    array = {"type": "array", "items": {"anyOf": [document, {"type": "string"}]}}
    lines = {"type": "string", "description": "One document on each line."}
    return _body({JSON: {"anyOf": [document, array]}, NDJSON: lines})


def describe(app: FastAPI, models: Iterable[type[BaseModel]], has_token: bool) -> Schema:
    description = app.openapi()
    _, schemas = models_json_schema([(model, "validation") for model in models], ref_template=_REFERENCE)
    description["components"]["schemas"] |= schemas["$defs"]
    if has_token:
        description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        description["security"] = [{"token": []}]
    return description


def _reference(model: type[BaseModel]) -> Schema:
    return {"$ref": _REFERENCE.format(model=model.__name__)}


def _body(schemas: dict[str, Schema]) -> Schema:
    content = {media: {"schema": schema} for media, schema in schemas.items()}
    return {"requestBody": {"required": True, "content": content}}
