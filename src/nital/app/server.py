"""The local server."""

import mimetypes
import secrets
import socket
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from threadpoolctl import threadpool_limits

from nital.app import certificate_routes, image_routes, project_routes
from nital.app.guard import AccessGuard
from nital.app.serializers import to_printable
from nital.app.state import AppState
from nital.errors import NitalError
from nital.project.locking import SaveError
from nital.settings import describe_error

LOOPBACK = "127.0.0.1"
RETRY_STATUS = 507


def create_app(state: AppState, token: str, hosts: Collection[str]) -> AccessGuard:
    mimetypes.add_type("text/javascript", ".js")  # the Windows registry may say otherwise
    # FastAPI would pass requests and errors to any OpenTelemetry exporter that the environment configures.
    app = FastAPI(
        openapi_url=None, telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False}
    )
    app.state.nital = state
    app.include_router(certificate_routes.router)
    app.include_router(project_routes.router)
    app.include_router(image_routes.router)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    for error_type in NitalError, OSError, MemoryError, RequestValidationError:
        app.add_exception_handler(error_type, _handle_error)
    return AccessGuard(app, token, hosts)


async def _handle_error(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        message = "; ".join(entry["msg"].removeprefix("Value error, ") for entry in error.errors())
    else:
        message = describe_error(error) or "There is not enough memory. Close other programs."
    status = RETRY_STATUS if isinstance(error, SaveError) else 400
    return JSONResponse({"error": to_printable(message)}, status)


def _listen(ports: list[int]) -> socket.socket:
    for port in ports[:-1]:
        with suppress(OSError):
            return socket.create_server((LOOPBACK, port))
    return socket.create_server((LOOPBACK, ports[-1]))


class AppServer:
    """Listens from construction, so `address` can be opened before `run` is called.

    With `port` 0, the project's previous port is used if it is free, and otherwise any free one. The token is new on
    every start.
    """

    def __init__(
        self, directory: Path | None, port: int = 0, recipe: Path | None = None, home: Path | None = None
    ) -> None:
        self.state = AppState(directory, home or Path.home(), recipe)
        try:
            self._socket = _listen([port] if port else [*self.state.list_previous_ports(), 0])
        except OSError as error:
            self.state.service.close()
            raise NitalError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.state.port = port = self._socket.getsockname()[1]
        self.state.remember_project()
        token = secrets.token_urlsafe(18)
        self.address = f"http://{LOOPBACK}:{port}/{token}/"
        app = create_app(self.state, token, {f"{LOOPBACK}:{port}", f"localhost:{port}"})
        config = uvicorn.Config(app, log_level="warning", lifespan="off", ws="none", proxy_headers=False)
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Until Ctrl+C or `stop`."""
        sys.setswitchinterval(0.001)  # a stroke's many small steps each wait this long for background training
        try:
            # Set once for all threads: training and previews would otherwise undo each other's limit.
            with threadpool_limits(1, "blas"):
                self._server.run([self._socket])
        finally:
            self.state.service.close()
            self._socket.close()

    def stop(self) -> None:
        self._server.should_exit = True
