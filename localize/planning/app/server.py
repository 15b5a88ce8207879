"""Serving the page to this machine's user alone."""

import secrets

from bokeh.application import Application
from bokeh.application.handlers.function import FunctionHandler
from bokeh.server.server import BaseServer
from bokeh.server.tornado import BokehTornado
from tornado.httpserver import HTTPServer
from tornado.ioloop import IOLoop
from tornado.netutil import bind_sockets

from localize.planning.app.page import Page
from localize.planning.app.project import Project
from scenes._support.errors import InputError

LOOPBACK = "127.0.0.1"
MAX_MESSAGE_BYTES = 100 * 2**20


def start_server(project: Project, port: int = 0) -> tuple[BaseServer, str]:
    """Listen on the current event loop. A secret in the address keeps the machine's other users out."""
    try:
        sockets = bind_sockets(port, LOOPBACK)
    except OSError as error:
        raise InputError(f"--port {port}: {error.strerror}") from None
    host, route = f"{LOOPBACK}:{sockets[0].getsockname()[1]}", f"/{secrets.token_hex(16)}"

    def open_page(document: object) -> None:
        Page(project, document)

    application = BokehTornado(
        {route: Application(FunctionHandler(open_page))},
        extra_websocket_origins=[host],
        use_index=False,
        redirect_root=False,
        websocket_max_message_size_bytes=MAX_MESSAGE_BYTES,
    )
    http = HTTPServer(application)
    http.add_sockets(sockets)
    server = BaseServer(IOLoop.current(), application, http)
    server.start()
    return server, f"http://{host}{route}"
