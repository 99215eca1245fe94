"""The live page and the Prometheus metrics, served from a thread of their own."""

import asyncio
import base64
import ipaddress
import logging
import socket
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import prometheus_client
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from renyiflow.errors import ParameterError
from renyiflow.viewer.history import History, shades

logger = logging.getLogger(__name__)

LISTEN = "127.0.0.1:8642"
_PAGE = Path(__file__).with_name("page")
_MOST_COLUMNS = 2048
_MOST_SERIES = 4096  # channels that each get their own gauge
_REST = 9  # times as long as an answer took, so that all viewers share a tenth of a core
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


class WebView(History):
    """Serves a live page of a monitor's waterfall, tracks and events, and metrics at /metrics.

    Args:
        listen: HOST:PORT. Port 0 takes a free one, which `url` then shows. There is no password,
            so any host but loopback shows the page to that network.
    """

    def __init__(self, listen: str = LISTEN, title: str = "") -> None:
        super().__init__()
        try:
            parts = urlsplit(f"//{listen}")
            self._host, self._port = parts.hostname, parts.port
        except ValueError:
            self._host = self._port = None
        if not self._host or self._port is None:
            raise ParameterError(f"listen is HOST:PORT, such as 127.0.0.1:8642, not {listen!r}")
        self._listen, self._title, self.url = listen, title, ""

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
        application.router.add_get("/view", self._view)
        application.router.add_get("/metrics", self._metrics)
        application.router.add_static("/page", _PAGE)
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
        self._loop, self._turn = asyncio.new_event_loop(), asyncio.Lock()
        self._rested_at = 0.0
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
        async with self._turn:
            await asyncio.sleep(self._rested_at - time.monotonic())
            began = time.monotonic()
            response = await handler(request)
            self._rested_at = time.monotonic() + _REST * (time.monotonic() - began)
        response.headers.update(_HEADERS)
        return response

    async def _index(self, _: web.Request) -> web.StreamResponse:
        return web.FileResponse(_PAGE / "index.html")

    async def _view(self, request: web.Request) -> web.Response:
        def number(name: str, default: int, least: int, most: int) -> int:
            try:
                return max(min(int(request.query.get(name, default)), most), least)
            except ValueError:
                raise web.HTTPBadRequest(text=f"{name} must be a whole number") from None

        channels = self.channels
        view = {"title": self._title, "channels": channels, "position": self.position}
        view |= {"counts": dict(self.counts), "events": list(self.events)}
        if channels:
            low, channel = (number(name, 0, 0, channels - 1) for name in ("low", "channel"))
            high = number("high", channels, low + 1, channels)
            view |= self._pictures(low, high, number("width", 1024, 1, _MOST_COLUMNS), channel)
        return web.json_response(view)

    def _pictures(self, low: int, high: int, width: int, channel: int) -> dict[str, Any]:
        means, end = self.waterfall(low, high, width)
        cells, least, most = shades(means, 255)
        track = self.waterfall(channel, channel + 1, 1)[0][::-1, 0].astype(float).round(4)
        return {
            "low": low, "high": high, "channel": channel,
            "frequencies": [self.frequency(each) for each in (low, high - 1, channel)],
            "rate": self.clock.rate, "end": end, "rowLength": self.row_length,
            "rows": len(cells), "columns": cells.shape[1], "range": [least, most],
            "cells": base64.b64encode(cells.tobytes()).decode(),
            "track": [nats if np.isfinite(nats) else None for nats in track.tolist()],
        }  # fmt: skip

    async def _metrics(self, _: web.Request) -> web.Response:
        text = prometheus_client.generate_latest(self)
        return web.Response(body=text, headers={"Content-Type": "text/plain; version=0.0.4"})

    def collect(self) -> Iterator[Metric]:
        """The metrics, as a `prometheus_client` collector gives them."""
        yield CounterMetricFamily("renyiflow_samples", "The index reached.", self.position)
        yield CounterMetricFamily("renyiflow_lost_samples", "Samples lost in gaps.", self.lost)
        events = CounterMetricFamily("renyiflow_events", "Events that ended.", labels=["kind"])
        for kind, count in dict(self.counts).items():
            events.add_metric([kind], count)
        yield events
        if 0 < self.channels <= _MOST_SERIES:
            entropy = GaugeMetricFamily("renyiflow_entropy_nats", "The latest.", labels=["channel"])
            for channel, value in enumerate(
                self.waterfall(0, self.channels, self.channels, 1)[0].flat
            ):
                entropy.add_metric([str(channel)], float(value))
            yield entropy
            names = GaugeMetricFamily(
                "renyiflow_channel_info", "Names.", labels=["channel", "name"]
            )
            for channel, name in enumerate(self.names):
                names.add_metric([str(channel), name], 1)
            yield names
