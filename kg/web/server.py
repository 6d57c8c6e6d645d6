"""The web application: its guards, its errors, and running it."""

import ipaddress
import socket
from collections.abc import Callable, Sequence
from importlib.metadata import entry_points
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from kg.common.files import PathLike
from kg.errors import InputError, KgError, NotFound, QueryTimeout, unknown
from kg.graph import Graph
from kg.terms import CREDIT
from kg.web import jsonld
from kg.web.api import DialogRequest, api_routes
from kg.web.conceptnet import lookup_routes, vector_routes
from kg.web.page import page
from kg.web.routing import answer

MAX_BODY, MAX_PHOTOGRAPH = 1 << 20, 40 << 20
_STATUS: dict[type[Exception], int] = {NotFound: 404, InputError: 400, QueryTimeout: 504, KgError: 503}


def _refusal(status: int, details: str) -> Response:
    return answer(jsonld.error(status, details), status)


class _Guard:
    """Refuses large bodies, and requests that a page from another site makes the user's browser send."""

    def __init__(self, app: ASGIApp, hosts: Sequence[str], origins: Sequence[str]) -> None:
        self.app, self.hosts, self.origins = app, hosts, origins

    def _check(self, headers: Headers, limit: int) -> Response | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        if self.hosts and host.lower().rsplit(":", 1)[0] not in self.hosts and host not in self.hosts:
            return _refusal(403, "this server listens on loopback, and answers only to localhost")
        if origin and urlsplit(origin).netloc != host and origin not in self.origins and "*" not in self.origins:
            return _refusal(403, f"pages from {origin} may not use this server; see `kg serve --allow-origin`")
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > limit:
            return _refusal(413, f"a request's body needs a Content-Length of at most {limit:,} bytes")
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        limit = MAX_PHOTOGRAPH if scope.get("path") == "/api/chat/photograph" else MAX_BODY
        refusal = self._check(Headers(scope=scope), limit) if scope["type"] == "http" else None
        await (refusal or self.app)(scope, receive, send)


def _invalid(problem: dict[str, Any]) -> str:
    name = ".".join(map(str, problem["loc"][1:])) or "the body"
    if problem["type"] == "extra_forbidden":
        return str(unknown("parameter", name, DialogRequest.model_fields))
    return f"{name}: {problem['msg']}"


async def _on_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return _refusal(400, "; ".join(map(_invalid, error.errors()[:5])))
    if isinstance(error, HTTPException):
        return _refusal(
            error.status_code, f"{request.method} {request.url.path}: {error.detail}; /docs lists the routes"
        )
    return _refusal(next(status for kind, status in _STATUS.items() if isinstance(error, kind)), str(error))


def make_app(
    graph: Graph,
    *,
    vectors: str | None = None,
    runs: Sequence[PathLike] = (),
    hosts: Sequence[str] = (),
    origins: Sequence[str] = (),
) -> FastAPI:
    """An ASGI application. With `hosts`, it answers only to those names. `runs` can be chatted with."""
    app = FastAPI(title="conceptdialog", description=f"Data: {CREDIT}.", docs_url=None, redoc_url=None)
    for router in (lookup_routes(graph), vector_routes(graph, vectors), api_routes(graph)):
        app.include_router(router)
    for point in entry_points(group="conceptdialog.routes") if runs else ():
        app.include_router(point.load()(graph, runs))
    explorer = page()
    app.get("/", include_in_schema=False)(lambda: HTMLResponse(explorer))
    app.get("/docs", include_in_schema=False)(lambda: RedirectResponse("/#view=api"))
    for kind in (KgError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _on_error)
    if origins:
        app.add_middleware(CORSMiddleware, allow_origins=origins, allow_methods=["GET", "POST"])
    app.add_middleware(_Guard, hosts=hosts, origins=origins)
    return app


def serve(
    graph: Graph,
    *,
    host: str = "127.0.0.1",
    port: int = 8084,
    vectors: str | None = None,
    runs: Sequence[PathLike] = (),
    origins: Sequence[str] = (),
    on_ready: Callable[[str], None] = print,
) -> None:
    """Serve until interrupted. `on_ready` gets the address once connections are accepted."""
    if not runs:  # A run with no knowledge needs no graph.
        graph.info()
    if vectors:
        from kg.query.related import open_space

        open_space(graph, vectors)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(
            f"cannot listen on {host}, port {port}: {error.strerror}; choose another with --port"
        ) from error
    with listener:
        address, port = listener.getsockname()[:2]
        name = f"[{address}]" if ":" in address else address
        hosts = ["localhost", name] if ipaddress.ip_address(address).is_loopback else []
        app = make_app(graph, vectors=vectors, runs=runs, hosts=hosts, origins=origins)
        on_ready(f"http://{name}:{port}")
        uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])
