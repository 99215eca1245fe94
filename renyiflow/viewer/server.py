"""The page and the Prometheus metrics, served from a thread of their own."""

import asyncio
import ipaddress
import logging
import math
import socket
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import prometheus_client
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from renyiflow.errors import ParameterError, RenyiflowError, explain
from renyiflow.flowgraphs import Block, Chunk, Sink
from renyiflow.formats.recording import Recording
from renyiflow.viewer.journal import MOST_EVENTS
from renyiflow.viewer.pictures import Window
from renyiflow.viewer.scene import Scene

logger = logging.getLogger(__name__)

LISTEN = "127.0.0.1:8642"
_PAGE = Path(__file__).with_name("page")
_MOST_PIXELS = 2048  # on each side of a picture
_EVENTS_AT_ONCE = 5000
_MOST_SERIES = 4096  # channels that each get their own gauge
_REST = 3  # times as long as an answer took, so that all viewers share a quarter of a core
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class _Tap(Sink):
    is_view = _only_reads = True

    def __init__(self, scene: Scene) -> None:
        self._scene = scene

    def write(self, chunk: Chunk) -> None:
        self._scene.take_samples(chunk)

    def __repr__(self) -> str:
        return "WebView.tap"


class WebView(Block):
    """Serves a page of a monitor's pictures and events, and metrics at /metrics.

        source | view.tap | Monitor() | view

    It follows the monitor. Its `tap` goes before the monitor, and without that there is no picture
    of power.

    Takes a monitor's readings and events, and gives the same.

    Args:
        listen: HOST:PORT. Port 0 takes a free one, which `url` then shows. There is no password,
            so any host but loopback shows the page to that network.
        recording: The `recording` of the FileSource, so that the page can zoom in on any part.
    """

    is_view = True

    def __init__(
        self, listen: str = LISTEN, title: str = "", recording: Recording | None = None
    ) -> None:
        self.scene = Scene(recording)
        self.tap = _Tap(self.scene)
        try:
            parts = urlsplit(f"//{listen}")
            self._host, self._port = parts.hostname, parts.port
        except ValueError:
            self._host = self._port = None
        if not self._host or self._port is None:
            raise ParameterError(f"listen is HOST:PORT, such as 127.0.0.1:8642, not {listen!r}")
        self._listen, self._title, self.url = listen, title, ""

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        if chunk.length:
            self.scene.take_readings(chunk)
        self.scene.journal.add(chunk.events)
        yield chunk

    def drain(self) -> Iterator[Chunk]:
        self.scene.end()
        yield from ()

    def open(self) -> None:
        family = socket.AF_INET6 if ":" in str(self._host) else socket.AF_INET
        try:
            listener = socket.create_server((self._host, self._port), family=family)
        except OSError as error:
            raise OSError(
                error.errno, f"cannot listen here: {error.strerror}", self._listen
            ) from None
        self.url = f"http://{self._listen.rpartition(':')[0]}:{listener.getsockname()[1]}/"
        application = web.Application(middlewares=[self._guard])
        application.router.add_get("/", self._index)
        application.router.add_get("/status", self._status)
        application.router.add_get("/names", self._names)
        application.router.add_get("/events", self._events)
        application.router.add_get("/picture", self._picture)
        application.router.add_get("/metrics", self._metrics)
        application.router.add_static("/page", _PAGE)
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
        self._loop, self._turn = asyncio.new_event_loop(), asyncio.Lock()
        self._rested_at, self._run = 0.0, time.time()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._serve(listener), self._loop).result()
        logger.info("the live page is at %s", self.url)

    async def _serve(self, listener: socket.socket) -> None:
        await self._runner.setup()
        await web.SockSite(self._runner, listener).start()

    def close(self) -> None:
        if self.url and not self._loop.is_closed():
            asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        # Another site can point its own name at 127.0.0.1, and so read the page through a browser.
        if _is_loopback(self._host) and not _is_loopback(request.url.host):
            raise web.HTTPForbidden(text="this page is served to localhost only")
        response = await handler(request)
        response.headers.update(_HEADERS)
        return response

    async def _in_turn(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """On another thread, so that the status is never kept waiting."""
        async with self._turn:
            await asyncio.sleep(0 if self.scene.has_ended else self._rested_at - time.monotonic())
            began = time.monotonic()
            try:
                return await asyncio.to_thread(work, *arguments)
            except (RenyiflowError, OSError) as error:  # the recording may have gone
                raise web.HTTPGone(text=explain(error)) from None
            finally:
                self._rested_at = time.monotonic() + _REST * min(time.monotonic() - began, 0.3)

    async def _index(self, _: web.Request) -> web.StreamResponse:
        return web.FileResponse(_PAGE / "index.html")

    async def _status(self, _: web.Request) -> web.Response:
        facts = {"title": self._title, "run": self._run, "mostEvents": MOST_EVENTS}
        return web.json_response(self.scene.status() | facts)

    async def _names(self, _: web.Request) -> web.Response:
        return web.json_response(self.scene.names)

    async def _events(self, request: web.Request) -> web.Response:
        number = int(_number(request, "after", 0, 2**53))
        following, events = await self._in_turn(self.scene.journal.after, number, _EVENTS_AT_ONCE)
        return web.json_response({"next": following, "events": events})

    async def _picture(self, request: web.Request) -> web.Response:
        """As 16-bit hundredths, a column at a time, each from its lowest frequency."""
        start, stop, low, high = (
            _number(request, name, -1e13, 1e13) for name in Window._fields[:4]
        )
        width, height = (
            int(_number(request, name, 1, _MOST_PIXELS)) for name in Window._fields[4:]
        )
        if not (stop - start > 1e-12 and high - low > 1e-12):
            raise web.HTTPBadRequest(text="stop and high must be above start and low")
        window, quantity = Window(start, stop, low, high, width, height), request.query.get("of")
        picture = await self._in_turn(self.scene.picture, quantity, window)
        return web.Response(body=picture.astype("<i2").tobytes())

    async def _metrics(self, _: web.Request) -> web.Response:
        text = prometheus_client.generate_latest(self)
        return web.Response(body=text, headers={"Content-Type": "text/plain; version=0.0.4"})

    def collect(self) -> Iterator[Metric]:
        """The metrics, as a `prometheus_client` collector gives them."""
        scene, journal = self.scene, self.scene.journal
        yield CounterMetricFamily("renyiflow_samples", "The index reached.", scene.position)
        yield CounterMetricFamily("renyiflow_lost_samples", "Samples lost in gaps.", journal.lost)
        yield GaugeMetricFamily(
            "renyiflow_last_sample_age_seconds", "Since the last sample, or the start.", scene.age
        )
        yield GaugeMetricFamily(
            "renyiflow_last_change_age_seconds", "Since the input last varied.", scene.stillness
        )
        events = CounterMetricFamily("renyiflow_events", "Events that ended.", labels=["kind"])
        for kind, count in dict(journal.counts).items():
            events.add_metric([kind], count)
        yield events
        if 0 < len(scene.latest) <= _MOST_SERIES:
            entropy = GaugeMetricFamily("renyiflow_entropy_nats", "The latest.", labels=["channel"])
            for channel, value in enumerate(scene.latest.tolist()):
                entropy.add_metric([str(channel)], value)
            yield entropy
            names = GaugeMetricFamily(
                "renyiflow_channel_info", "Names.", labels=["channel", "name"]
            )
            width = len(scene.latest) // max(len(scene.names), 1)  # of each input's bank
            for channel in range(width * len(scene.names)):
                names.add_metric([str(channel), scene.names[channel // width]], 1)
            yield names


def _number(request: web.Request, name: str, least: float, most: float) -> float:
    try:
        value = float(request.query.get(name, ""))
    except ValueError:
        value = math.nan
    if not least <= value <= most:
        raise web.HTTPBadRequest(text=f"{name} must be a number from {least:g} to {most:g}")
    return value
