"""The server of `epistore view` in a thread of the test's own process, and requests to it over loopback."""

import asyncio
import contextlib
import http.client
import json
import queue
import shlex
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
from unittest import mock

from aiohttp import web

from epistore.cli.main import app
from epistore.jobs.view import server


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Client(NamedTuple):
    port: int

    def request(self, method, path, body=None, **headers):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, path, body, {name.replace("_", "-"): v for name, v in headers.items()})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def get(self, path, **headers):
        return self.request("GET", path, **headers)

    def mark(self, position, status=200, **changes):
        mark = {"drop": False, "start": None, "stop": None, "task": None} | changes
        reply = self.request("PUT", f"/api/marks/{position}", json.dumps(mark))
        assert reply.status == status, reply.body
        return reply.json

    def marks(self):
        """Only what differs from no mark."""
        marks = self.get("/api/marks").json["marks"]
        return {int(position): {k: v for k, v in mark.items() if v} for position, mark in marks.items()}

    def convert_words(self):
        """The page's command, without `epistore`."""
        return shlex.split(self.get("/api/marks").json["command"])[1:]


@contextlib.contextmanager
def viewing(*words):
    """Runs `epistore view` until the block ends, which stands for Ctrl-C."""
    clients, done = queue.Queue(), threading.Event()

    async def serve(review, listener):
        runner = web.AppRunner(server.make_app(review))
        await runner.setup()
        await web.SockSite(runner, listener).start()
        clients.put(Client(listener.getsockname()[1]))
        await asyncio.to_thread(done.wait)
        await runner.cleanup()

    with (
        mock.patch.object(server, "serve", lambda review, listener, _: asyncio.run(serve(review, listener))),
        ThreadPoolExecutor(1) as thread,
    ):
        status = thread.submit(app, ["view", "--workers", "1", *map(str, words)], standalone_mode=False)
        status.add_done_callback(lambda _: clients.put(None))
        try:
            client = clients.get()
            assert client, status.result()
            yield client
        finally:
            done.set()
    assert not status.result()
