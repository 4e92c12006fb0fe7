"""Lets through only requests from the workbench's own pages, websockets and uploads included."""

import secrets
from dataclasses import dataclass, field

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

LOOPBACK = "127.0.0.1"
_REFUSAL = "This workbench is private. Open the whole address that `exid-rules open` last printed."
# Vue compiles its templates in the page, hence `unsafe-eval`. Nothing may come from elsewhere.
_CONTENT_POLICY = (
    "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; connect-src 'self' ws://{host}; "
    "frame-ancestors 'none'; form-action 'self'; base-uri 'none'"
)


@dataclass(frozen=True)
class Guard:
    """ASGI middleware. The address carries the token once, and a cookie does from then on."""

    app: ASGIApp
    port: int
    token: str = field(default_factory=lambda: secrets.token_urlsafe(24))

    @property
    def address(self) -> str:
        return f"http://{LOOPBACK}:{self.port}/?token={self.token}"

    @property
    def _cookie(self) -> str:
        # Browsers do not keep cookies apart by port, and two workbenches may be open.
        return f"exid-rules-{self.port}"

    def _is_token(self, text: str | None) -> bool:
        return secrets.compare_digest((text or "").encode(errors="replace"), self.token.encode())

    def _admits(self, request: HTTPConnection) -> bool:
        host, own = request.headers.get("host"), f":{self.port}" if self.port != 80 else ""
        if host not in {LOOPBACK + own, "localhost" + own}:
            return False
        if request.headers.get("origin") not in {None, f"http://{host}"}:
            return False
        if "token" in request.query_params:
            return self._is_token(request.query_params["token"])
        # A page on another port can make the browser send the cookie, with no `Origin`.
        is_ours = request.headers.get("sec-fetch-site") in {None, "none", "same-origin"}
        return is_ours and self._is_token(request.cookies.get(self._cookie))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        if not self._admits(request := HTTPConnection(scope)):
            # A websocket that is closed before it is accepted gets a 403 too.
            is_http = scope["type"] == "http"
            refusal = PlainTextResponse(_REFUSAL, 403) if is_http else WebSocketClose()
            return await refusal(scope, receive, send)

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                policy = _CONTENT_POLICY.format(host=request.headers["host"])
                headers["Content-Security-Policy"] = policy
                headers["Referrer-Policy"] = "same-origin"
                headers["X-Content-Type-Options"] = "nosniff"
                if "token" in request.query_params:
                    cookie = f"{self._cookie}={self.token}; Path=/; HttpOnly; SameSite=Strict"
                    headers.append("Set-Cookie", cookie)
            await send(message)

        return await self.app(scope, receive, with_headers)
