"""The OpenAPI description. FastAPI writes it, but parses no request."""

from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any, TypeVar

from fastapi import FastAPI
from fastapi.routing import APIRoute

from streamidx.web.parsing import JSON, types_in

Endpoint = TypeVar("Endpoint")


class DirectRoute(APIRoute):
    """Its endpoint gets the request as it is, and validates it with the models that it `takes`.

    FastAPI's own parsing makes a search by GET a fifth slower. It also lets pass bytes that are not UTF-8,
    a parameter given twice, and a number written as a string.
    """

    def get_route_handler(self) -> Any:
        return self.endpoint


def takes(**annotations: Any) -> Callable[[Endpoint], Endpoint]:
    """Describe an endpoint as if it had these parameters."""

    def describe(endpoint: Any) -> Any:
        endpoint.__signature__ = Signature(
            [Parameter(name, Parameter.KEYWORD_ONLY, annotation=kind) for name, kind in annotations.items()]
        )
        return endpoint

    return describe


def openapi(app: FastAPI, has_token: bool) -> dict[str, Any]:
    description = app.openapi()
    # FastAPI cannot say that an object in a query string is written as JSON.
    for operations in description["paths"].values():
        for parameter in operations.get("get", {}).get("parameters", ()):
            if "schema" in parameter and "object" in types_in(parameter["schema"]):
                parameter["content"] = {JSON: {"schema": parameter.pop("schema")}}
    if has_token:
        description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        description["security"] = [{"token": []}]
    return description
