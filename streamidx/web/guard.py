"""What every request must pass before it reaches a route, and the headers that every reply carries."""

import asyncio
import hmac
import re
from collections.abc import Collection
from contextlib import suppress

import orjson
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 100 << 20
# Of all requests in flight together.
MAX_HELD_BYTES = 4 * MAX_BODY_BYTES
# How long the rest of a refused body is read and thrown away.
DRAIN_SECONDS = 30

_LOOPBACK = re.compile(rb"(localhost\.?|127(\.\d{1,3}){3}|\[::1\])(:\d*)?", re.IGNORECASE)
_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"no-referrer"),
    (b"cache-control", b"no-store"),
]
_STATUS_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def refusal(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    # The message may quote input of any length.
    body = orjson.dumps({"detail": detail[:1000].encode(errors="replace").decode()})
    return Response(body, status, headers or _STATUS_HEADERS.get(status), "application/json")


class Guard:
    """ASGI middleware. The `public` paths hold nothing of the index, and need no token."""

    def __init__(self, app: ASGIApp, token: str | None, public: Collection[str]) -> None:
        self._app = app
        self._token = None if token is None else token.encode()
        self._public = public
        self._held = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, received = dict(scope["headers"]), 0
        is_unread = b"transfer-encoding" in headers or int(headers.get(b"content-length", 0)) > 0

        async def receive_within_limits() -> Message:
            nonlocal received, is_unread
            message = await receive()
            is_unread = message.get("more_body", False)
            size = len(message.get("body", b""))
            received += size
            self._held += size
            if received > MAX_BODY_BYTES:
                raise HTTPException(413, _too_large())
            if self._held > MAX_HELD_BYTES:
                raise HTTPException(503, "too many large requests are in flight; try again shortly")
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
                if is_unread:
                    message["headers"].append((b"connection", b"close"))
            await send({**message, "more_body": True} if is_unread else message)

        try:
            await (self._refusal(scope, headers) or self._app)(
                scope, receive_within_limits, send_with_headers
            )
        finally:
            self._held -= received
        if is_unread:
            # Closing on a client that is still sending resets it, and it would never see the reply.
            with suppress(TimeoutError):
                async with asyncio.timeout(DRAIN_SECONDS):
                    while (await receive()).get("more_body"):
                        pass
            await send({"type": "http.response.body"})

    def _refusal(self, scope: Scope, headers: dict[bytes, bytes]) -> Response | None:
        if not scope["state"]["is_admitted"]:
            return refusal(403, "this user may not read the index's file: share the file, or set a token")
        if self._token is None:
            # A web site can point its own name at 127.0.0.1 (DNS rebinding), but cannot forge Host.
            if not _LOOPBACK.fullmatch(headers.get(b"host", b"")):
                return refusal(403, "the Host header must be localhost or a loopback address, or set a token")
        elif scope["path"] not in self._public:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(given.strip(), self._token):
                return refusal(401, "the token is missing or wrong: send 'Authorization: Bearer TOKEN'")
        # Another site's script cannot read a reply, but could learn from how long it takes.
        from_elsewhere = headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site")
        if from_elsewhere and headers.get(b"sec-fetch-dest") != b"document":
            return refusal(403, "pages of other sites may not call this server")
        if int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
            return refusal(413, _too_large())
        return None


def _too_large() -> str:
    return f"the body is over the limit of {MAX_BODY_BYTES >> 20} MB: send it in parts"
