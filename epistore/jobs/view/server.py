"""The page and its data over HTTP, on loopback. No route takes a path, so no other file can be reached."""

import asyncio
import functools
import os
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from epistore.jobs.inspect.examine import Examined
from epistore.jobs.inspect.page import payloads
from epistore.jobs.inspect.page.build import served_page
from epistore.jobs.view.cameras import Camera
from epistore.jobs.view.command import ConvertCommand
from epistore.jobs.view.guards import MAX_BODY_BYTES, refuse_other_sites, response_headers
from epistore.jobs.view.marks import Mark, Marks
from epistore.jobs.view.pictures import media_type
from epistore.schemas.errors import EpistoreError, UsageError

_NUMBER = "[0-9]{1,18}"
_KEPT_EPISODES = 4  # each request for values needs its episode's list of curves


@dataclass(frozen=True)
class Review:
    """All that the server shows and changes."""

    examined: Examined
    cameras: Sequence[Camera]
    marks: Marks
    command: ConvertCommand


def listen(port: int) -> socket.socket:
    """A socket on loopback. Port 0 is any free one."""
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = f"port {port} cannot be used: {os.strerror(error.errno or 0)}."
        raise UsageError(cause, "Choose another with --port, or leave that out for a free one.") from None


def serve(review: Review, listener: socket.socket, on_ready: Callable[[str], None]) -> None:
    """Serves until SIGINT or SIGTERM. `on_ready` is given the page's address."""
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    web.run_app(
        make_app(review),
        sock=listener,
        print=lambda _: on_ready(url),
        handler_cancellation=True,  # a frame that the page no longer waits for is not decoded
        shutdown_timeout=1,
    )


def make_app(review: Review) -> web.Application:
    """Handlers take turns in one thread, so neither the source nor the edits file needs a lock."""
    app = web.Application(middlewares=[refuse_other_sites, _errors_as_json], client_max_size=MAX_BODY_BYTES)
    headers = response_headers(served_page())

    async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(headers)

    app.on_response_prepare.append(add_headers)
    routes = _Routes(review)
    position, camera, step = (f"{{{name}:{_NUMBER}}}" for name in ("position", "camera", "step"))
    app.router.add_get("/", routes.page)
    app.router.add_get("/api/summary", routes.summary)
    app.router.add_get(f"/api/episodes/{position}", routes.episode)
    app.router.add_get(f"/api/episodes/{position}/values/{step}", routes.values)
    app.router.add_get(f"/api/episodes/{position}/cameras/{camera}/{step}", routes.picture)
    app.router.add_get("/api/marks", routes.marks)
    app.router.add_put(f"/api/marks/{position}", routes.save_mark)
    return app


class _Routes:
    def __init__(self, review: Review) -> None:
        self.review, self.source = review, review.examined.source
        self._summary = msgspec.json.encode(payloads.summary(review.examined))
        self._episode = functools.lru_cache(_KEPT_EPISODES)(
            functools.partial(payloads.episode, review.examined)
        )

    async def page(self, _: web.Request) -> web.Response:
        return web.Response(text=served_page(), content_type="text/html")

    async def summary(self, _: web.Request) -> web.Response:
        return web.Response(body=self._summary, content_type="application/json")

    async def episode(self, request: web.Request) -> web.Response:
        return _json(self._episode(self._position(request)))

    async def values(self, request: web.Request) -> web.Response:
        position, step = self._place(request)
        return _json(payloads.values(self.source, self._episode(position), step))

    async def picture(self, request: web.Request) -> web.Response:
        position, step = self._place(request)
        camera = self.review.cameras[_index(request, "camera", len(self.review.cameras))]
        picture = await asyncio.wrap_future(camera.picture(position, step))
        return web.Response(body=picture, content_type=media_type(picture))

    async def marks(self, _: web.Request) -> web.Response:
        marks = self.review.marks
        document = {
            "marks": msgspec.to_builtins(marks.read()),
            "file": str(marks.path),
            "command": self.review.command.line(marks.path),
        }
        return web.json_response(document)

    async def save_mark(self, request: web.Request) -> web.Response:
        position = self._position(request)
        try:
            mark = msgspec.json.decode(await request.read(), type=Mark)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise UsageError(f"this is no mark: {error}.") from None
        self.review.marks.save(position, mark)
        return await self.marks(request)

    def _position(self, request: web.Request) -> int:
        return _index(request, "position", len(self.source.episodes))

    def _place(self, request: web.Request) -> tuple[int, int]:
        position = self._position(request)
        return position, _index(request, "step", int(self.source.episodes.lengths[position]))


def _json(document: Any) -> web.Response:
    return web.Response(body=msgspec.json.encode(document), content_type="application/json")


def _index(request: web.Request, name: str, count: int) -> int:
    index = int(request.match_info[name])
    if index >= count:
        raise web.HTTPNotFound(text=f"There is no {name} {index}.")
    return index


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    """So that the page can say why a mark was not saved, or an episode cannot be read."""
    status = 400 if request.method == "PUT" else 500
    try:
        return await handler(request)
    except web.HTTPClientError as error:
        return web.json_response({"error": error.text}, status=error.status)
    except (EpistoreError, OSError) as error:
        return web.json_response({"error": str(error)}, status=status)
