"""Serving the page to this machine's user alone.

The server listens on the loopback address. A secret in the page's address keeps the machine's other users
out, and the socket refuses pages of any other origin. The page may load and run nothing but our own files.
"""

import asyncio
import contextlib
import gc
import json
import secrets
from pathlib import Path
from typing import Any

from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application, RedirectHandler, StaticFileHandler
from tornado.websocket import WebSocketClosedError, WebSocketHandler

from localize.planning.app.parts import parts_of
from localize.planning.app.project import Notice, Project
from localize.planning.app.tab import REQUESTS, Tab
from localize.planning.app.tasks import explained
from scenes._support.errors import InputError

LOOPBACK = "127.0.0.1"
MAX_MESSAGE_BYTES = 100 * 2**20  # A file of scans is the largest.
_STATIC = Path(__file__).with_name("static")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",  # The address is the secret.
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
# Stated here, since Windows may have registered scripts as plain text, which browsers refuse to run.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


class _Files(StaticFileHandler):
    def set_extra_headers(self, path: str) -> None:
        for name, value in _HEADERS.items():
            self.set_header(name, value)

    def get_content_type(self) -> str:
        return f"{_TYPES.get(Path(self.absolute_path or '').suffix, 'text/plain')}; charset=utf-8"


class _Socket(WebSocketHandler):
    """Takes a tab's requests, and sends it the parts of the page that have changed."""

    def initialize(self, project: Project, origin: str) -> None:
        self.project = project
        self.origin = origin
        self.tab = Tab(project)
        self.sent: dict[str, Any] = {}

    def check_origin(self, origin: str) -> bool:
        return origin == self.origin

    def open(self, *args: str, **kwargs: str) -> None:
        self.set_nodelay(True)

    def on_close(self) -> None:
        self.project.listeners.discard(self.send_changes)
        self.tab.rays.clear()

    def on_message(self, message: str | bytes) -> None:
        call = json.loads(message)
        reply: dict[str, Any] = {"id": call["id"], "is_done": False}
        try:
            reply |= {"result": REQUESTS[call["request"]](self.tab, **call["arguments"]), "is_done": True}
        except Exception as error:
            self.project.tell(Notice(explained(error)))
        if call["request"] != "hover":  # It changes nothing, and comes with every move of the mouse.
            self.project.view = self.tab.view
            self.project.listeners.add(self.send_changes)
            self.project.settle()
        self._send(reply)

    def send_changes(self) -> None:
        try:
            parts = parts_of(self.tab)
        except Exception as error:  # The page must stay alive, so that the user can undo or save.
            self.project.tell(Notice(explained(error)))
            parts = self.sent | {"notices": [notice._asdict() for notice in self.project.notices]}
        changed = {
            name: part for name, part in parts.items() if name not in self.sent or part != self.sent[name]
        }
        self.sent = parts
        if changed:
            self._send({"parts": changed})

    def _send(self, message: dict[str, Any]) -> None:
        with contextlib.suppress(WebSocketClosedError):
            sending = self.write_message(json.dumps(message, allow_nan=False))
            sending.add_done_callback(lambda done: done.cancelled() or done.exception())  # The tab may close.


def start_server(project: Project, port: int = 0) -> tuple[HTTPServer, str]:
    """Listen on the running event loop, and start on the first map. Returns the page's address too."""
    try:
        sockets = bind_sockets(port, LOOPBACK)
    except OSError as error:
        raise InputError(f"--port {port}: {error.strerror}") from None
    origin = f"http://{LOOPBACK}:{sockets[0].getsockname()[1]}"
    route = f"/{secrets.token_hex(16)}"
    application = Application(
        [
            (route, RedirectHandler, {"url": f"{route}/", "permanent": False}),
            (f"{route}/socket", _Socket, {"project": project, "origin": origin}),
            (f"{route}/(.*)", _Files, {"path": str(_STATIC), "default_filename": "index.html"}),
        ],
        websocket_max_message_size=MAX_MESSAGE_BYTES,
        log_function=lambda handler: None,
    )
    server = HTTPServer(application, max_buffer_size=2 * MAX_MESSAGE_BYTES)
    server.add_sockets(sockets)
    loop = asyncio.get_running_loop()

    def wake() -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(project.settle)

    gc.freeze()  # Sweeping the libraries' objects again and again would stall the page for 0.1 s at a time.
    project.wake = wake
    project.settle()
    return server, f"{origin}{route}/"
