"""The page is served to this machine's user alone."""

import asyncio
from urllib.parse import urlsplit

import pytest
from tornado.httpclient import AsyncHTTPClient, HTTPClientError, HTTPRequest
from tornado.websocket import websocket_connect

from localize.planning.app.project import Project
from tests.localize.planning.app.browser import serving
from tests.localize.planning.app.sites import house


@pytest.fixture
def address():
    with serving(Project(house(spots_m={}))) as address:
        yield address


def fetch(url):
    async def get():
        return await AsyncHTTPClient().fetch(url, raise_error=False)

    return asyncio.run(get())


def connect(address, origin):
    async def open_socket():
        request = HTTPRequest(address.replace("http", "ws", 1) + "socket", headers={"Origin": origin})
        (await websocket_connect(request)).close()

    asyncio.run(open_socket())


def test_nothing_is_served_without_the_secret_or_from_outside_the_page_s_folder(address):
    origin = f"http://{urlsplit(address).netloc}"
    assert origin.startswith("http://127.0.0.1:")
    assert "default-src 'self'" in fetch(address.rstrip("/")).headers["Content-Security-Policy"]
    assert [fetch(f"{origin}/{path}").code for path in ("", "main.js", "0" * 32 + "/")] == [404] * 3
    assert fetch(f"{address}%2e%2e/server.py").code == 403
    with pytest.raises(HTTPClientError, match="404"):
        connect(f"{origin}/", origin)


def test_pages_of_other_origins_are_refused(address):
    connect(address, f"http://{urlsplit(address).netloc}")
    for origin in ("http://example.invalid", "http://127.0.0.1:1", "null"):
        with pytest.raises(HTTPClientError, match="403"):
            connect(address, origin)
