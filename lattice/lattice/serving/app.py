"""The routes."""

import asyncio
import collections
import json
import logging
import os
import time
import traceback
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from importlib.metadata import version

import prometheus_client as prometheus
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse
from prometheus_client.multiprocess import MultiProcessCollector

from lattice.drawing.languages import LANGUAGES, speaking
from lattice.drawing.pictures import label_hues, lattice_picture
from lattice.drawing.templates import render
from lattice.serving import Limits, api, bearer_token
from lattice.serving.queues import BATCH, Answer, Queues
from lattice.tagging.predictions import Prediction
from lattice.tagging.tagger import Tagger

log = logging.getLogger(__name__)

METRICS_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"  # the folder in which workers share their metrics
_PAGE_LENGTH = 2000  # characters that the page takes at once
_WATCH_AFTER = 0.2  # seconds. A quicker request is not worth a task that waits for a hang-up.
_JSON = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)


def application(tagger: Tagger, limits: Limits) -> FastAPI:
    # Small and large batches take different paths, and each loads its code on first use.
    tagger(api.EXAMPLE["texts"])
    tagger(api.EXAMPLE["texts"] * (BATCH // 40))

    token, metrics = bearer_token(), _Metrics(tagger.labels)
    page_limits = replace(limits, max_texts=1, max_length=min(limits.max_length, _PAGE_LENGTH))
    # FastAPI's own viewers load their scripts from the internet.
    app = FastAPI(
        title="flat-lattice", version=version("flat-lattice"), docs_url=None, redoc_url=None
    )

    def tag(texts: list[str]) -> list[Prediction]:
        predictions = tagger(texts)
        metrics.count(predictions)
        return predictions

    @lru_cache(maxsize=1)
    def queues(loop: asyncio.AbstractEventLoop) -> Queues:
        """A server has one event loop, but a test client makes one for each request."""
        return Queues(tag, limits.max_queue)

    async def tagged(request: Request, limits: Limits) -> list[Prediction]:
        began, status = time.perf_counter(), 200
        try:
            api.check_token(request, token)
            texts = await api.read_texts(request, limits)
            with metrics.queue_depth.track_inprogress():
                return await _answer(request, queues(asyncio.get_running_loop()), texts)
        except HTTPException as refusal:
            status = refusal.status_code
            raise
        finally:
            metrics.requests(status).inc()
            metrics.seconds.observe(time.perf_counter() - began)

    def page(request: Request, template: str, **values: object) -> HTMLResponse:
        with speaking(_language(request)):
            html = render(f"serving/templates/{template}", needs_token=bool(token), **values)
        return HTMLResponse(html, headers={"Vary": "Accept-Language"})

    @app.post("/predict", **api.described_predict(limits, bool(token)))
    async def predict(request: Request) -> Response:
        """Find the entities in each text. `start` and `end` count Unicode code points."""
        predictions = [each.to_dict() for each in await tagged(request, limits)]
        # A lone surrogate becomes its JSON escape.
        body = _JSON.encode({"predictions": predictions}).encode(errors="backslashreplace")
        return Response(body, media_type="application/json")

    @app.head("/health", include_in_schema=False)
    @app.get("/health", response_description='{"status": "ok"}')
    async def health() -> dict[str, str]:
        """Answers once the model is loaded and warm, even when the queues are full."""
        return {"status": "ok"}

    @app.get("/info", dependencies=api.security(bool(token)))
    def info(request: Request) -> api.Info:
        """The fingerprint changes with the model, its lists and its options."""
        api.check_token(request, token)
        return api.Info(app.version, list(tagger.labels), tagger.fingerprint)

    @app.get("/metrics", dependencies=api.security(bool(token)), response_class=Response)
    def scrape(request: Request) -> Response:
        """Prometheus text, summed over the workers."""
        api.check_token(request, token)
        return Response(metrics.text(), media_type=prometheus.CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    def try_page(request: Request) -> HTMLResponse:
        return page(request, "try.html", tagger=tagger, limits=page_limits, example=api.EXAMPLE)

    @app.post("/picture", include_in_schema=False)
    async def picture(request: Request) -> HTMLResponse:
        def drawn(predictions: list[Prediction]) -> HTMLResponse:
            values = {"hues": label_hues(tagger.labels), "draw": lattice_picture}
            return page(request, "result.html", tagger=tagger, predictions=predictions, **values)

        return await asyncio.to_thread(drawn, await tagged(request, page_limits))

    @app.get("/docs", include_in_schema=False)
    def docs(request: Request) -> HTMLResponse:
        curl = api.curl(str(request.url_for("predict")), bool(token))
        values = {"version": app.version, "refusals": api.refusals, "limits": limits}
        return page(request, "docs.html", curl=curl, **values)

    return app


def _language(request: Request) -> str:
    """That of the address's ?language=, or else the browser's favourite."""
    asked = request.query_params.get("language") or request.headers.get("accept-language", "")
    return asked[:2] if asked[:2] in LANGUAGES else "en"


async def _answer(request: Request, queues: Queues, texts: list[str]) -> list[Prediction]:
    try:
        answer = queues.submit(texts)
    except asyncio.QueueFull:
        raise HTTPException(503, "The queue is full. Try again.", {"Retry-After": "1"}) from None
    timer = asyncio.get_running_loop().call_later(_WATCH_AFTER, _cancel_on_hang_up, request, answer)
    try:
        return await answer
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():  # the server is stopping
            raise
        raise HTTPException(api.HUNG_UP, "The client hung up.") from None
    except Exception as error:
        # Its message is left out, since that may quote the user's text.
        frames = "".join(traceback.format_tb(error.__traceback__))
        log.error("Tagging failed with %s:\n%s", type(error).__name__, frames.rstrip())
        raise HTTPException(500, f"Tagging failed with {type(error).__name__}.") from None
    finally:
        timer.cancel()


def _cancel_on_hang_up(request: Request, answer: Answer) -> None:
    # After the body, the only message that can come says that the client has gone.
    hang_up = asyncio.ensure_future(request.receive())
    hang_up.add_done_callback(lambda _: answer.cancel())
    answer.add_done_callback(lambda _: hang_up.cancel())


class _Metrics:
    """Counts of the requests to tag. No name or label in them comes from a request."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._registry = registry = prometheus.CollectorRegistry()
        requests = prometheus.Counter(
            "lattice_requests", "Requests to tag.", ["status"], registry=registry
        )
        self.requests = cache(requests.labels)
        self.seconds = prometheus.Histogram(
            "lattice_request_seconds",
            "From a request's header to its answer.",
            buckets=[0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10],
            registry=registry,
        )
        self.queue_depth = prometheus.Gauge(
            "lattice_queue_depth",
            "Requests that wait or are being tagged.",
            multiprocess_mode="livesum",
            registry=registry,
        )
        self._characters = prometheus.Counter(
            "lattice_characters", "Characters tagged.", registry=registry
        )
        entities = prometheus.Counter(
            "lattice_entities", "Entities found.", ["label"], registry=registry
        )
        self._entities = {label: entities.labels(label) for label in labels}

    def count(self, predictions: Sequence[Prediction]) -> None:
        self._characters.inc(sum(len(each.text) for each in predictions))
        labels = collections.Counter(e.label for each in predictions for e in each.entities)
        for label, count in labels.items():
            self._entities[label].inc(count)

    def text(self) -> bytes:
        registry = self._registry
        if METRICS_VARIABLE in os.environ:
            registry = prometheus.CollectorRegistry()
            MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        return prometheus.generate_latest(registry)
