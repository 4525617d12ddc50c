"""Dagster's webserver, closed to other sites and kept from calling them."""

from typing import Any

from dagster_webserver.webserver import DagsterWebserver
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

_LOOPBACK = ("127.0.0.1", "localhost")
# A browser enforces every policy in the header, so this one narrows Dagster's own.
_OWN_ORIGIN_ONLY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'"


class PrivateWebserver(DagsterWebserver[Any, Any]):
    def make_csp_header(self, nonce: str) -> str:
        return f"{super().make_csp_header(nonce).strip()}, {_OWN_ORIGIN_ONLY}"

    def build_middleware(self) -> list[Middleware]:
        return [Middleware(_OwnPagesOnly), *super().build_middleware()]


class _OwnPagesOnly:
    """The UI has no login, and any page in the user's browser can send a request to loopback."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or _is_own(scope["path"], Headers(scope=scope)):
            await self.app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await PlainTextResponse("Open this page at 127.0.0.1 or localhost.", 403)(scope, receive, send)


def _is_own(path: str, headers: Headers) -> bool:
    host = headers.get("host", "")
    return (
        host.partition(":")[0].lower() in _LOOPBACK
        and headers.get("origin", f"http://{host}") == f"http://{host}"
        # A GET from another site carries no Origin, and /graphql answers GET too. A link to a page is fine.
        and (headers.get("sec-fetch-site", "none") in ("none", "same-origin") or not path.startswith("/graphql"))
    )
