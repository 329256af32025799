"""Access control: only the page at the launch address is answered."""

import secrets
from collections.abc import Collection

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


class AccessGuard:
    """The token is the first part of every path. A cookie would also be sent to other programs on this computer."""

    def __init__(self, app: ASGIApp, token: str, hosts: Collection[str]) -> None:
        self._app, self._token, self._hosts = app, token, hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        if refusal := self._get_refusal(scope):
            await PlainTextResponse(refusal, 403)(scope, receive, send_with_headers)
        else:
            await self._app({**scope, "root_path": f"/{self._token}"}, receive, send_with_headers)

    def _get_refusal(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host = headers.get("host")
        if host not in self._hosts or headers.get("origin", f"http://{host}") != f"http://{host}":
            return "nital answers only its own page on this computer."
        path_token = scope["path"].removeprefix("/").partition("/")[0]
        if not secrets.compare_digest(path_token.encode("utf-8", "replace"), self._token.encode()):
            return "Open the full address that nital app printed when it started."
        return None
