"""Requests wait here for the tagger, and those that wait together share a batch.

Nothing waits for company: a batch is whatever arrived while the last one was being tagged. All but
the tagging runs in the event loop, so a thread is woken once for each batch, and no lock is needed.
"""

import asyncio
from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from lattice.tagging.predictions import Prediction

Tag = Callable[[list[str]], list[Prediction]]
Answer = asyncio.Future[list[Prediction]]

SIZES = (500, 10_000)  # the most characters in a short request, and in a medium one
BATCH = 4000  # characters at which a batch is full, which is one turn of a long request


class Queues:
    """Short, medium and long requests have a queue and a thread each.

    A text is never cut, since its entities could change. So only another thread can keep short
    requests moving while a long text is tagged.
    """

    def __init__(self, tag: Tag, capacity: int) -> None:
        self._queues = [_Queue(tag, capacity) for _ in range(len(SIZES) + 1)]

    def submit(self, texts: list[str]) -> Answer:
        """Raises `asyncio.QueueFull`. Cancel the answer to drop the texts not yet tagged."""
        job = _Job(texts, sum(map(_size, texts)))
        self._queues[bisect_left(SIZES, job.size)].add(job)
        return job.answer


def _size(text: str) -> int:
    return len(text) or 1


@dataclass(eq=False, slots=True)
class _Job:
    texts: list[str]
    size: int
    predictions: list[Prediction] = field(default_factory=list)  # of the texts tagged so far
    answer: Answer = field(default_factory=asyncio.Future)


class _Queue:
    def __init__(self, tag: Tag, capacity: int) -> None:
        self._tag, self._capacity = tag, capacity
        self._thread = ThreadPoolExecutor(1, "lattice")  # it starts with the first request
        self._running: asyncio.Task[None] | None = None
        self._waiting: deque[_Job] = deque()
        self._characters = 0  # of the jobs that are waiting or in the batch

    def add(self, job: _Job) -> None:
        if self._characters + job.size > self._capacity:
            self._drop_cancelled()
        # An empty queue takes any request, or a large one would be told to retry for ever.
        if self._characters and self._characters + job.size > self._capacity:
            raise asyncio.QueueFull
        self._waiting.append(job)
        self._characters += job.size
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._run())

    def _drop_cancelled(self) -> None:
        self._characters -= sum(job.size for job in self._waiting if job.answer.cancelled())
        self._waiting = deque(job for job in self._waiting if not job.answer.cancelled())

    async def _run(self) -> None:
        while batch := self._next_batch():
            await self._tag_batch(batch)

    def _next_batch(self) -> dict[_Job, list[str]]:
        """The next texts of the jobs at the head of the queue."""
        self._drop_cancelled()
        batch: dict[_Job, list[str]] = {}
        room = BATCH
        while self._waiting and room > 0:
            job = self._waiting.popleft()
            first = last = len(job.predictions)
            while last < len(job.texts) and room > 0:
                room -= _size(job.texts[last])
                last += 1
            batch[job] = job.texts[first:last]
        return batch

    async def _tag_batch(self, batch: dict[_Job, list[str]]) -> None:
        every = [text for texts in batch.values() for text in texts]
        try:
            predictions = iter(await asyncio.wrap_future(self._thread.submit(self._tag, every)))
        except Exception as error:
            for job, texts in batch.items():
                if len(batch) == 1:
                    self._finish(job, error)
                else:  # one request's fault must not fail its neighbours
                    await self._tag_batch({job: texts})
            return
        for job, texts in batch.items():
            job.predictions += [next(predictions) for _ in texts]
            if len(job.predictions) == len(job.texts):
                self._finish(job)
            else:
                self._waiting.append(job)  # behind all that arrived during its turn

    def _finish(self, job: _Job, error: Exception | None = None) -> None:
        self._characters -= job.size
        if job.answer.cancelled():
            return
        if error is None:
            job.answer.set_result(job.predictions)
        else:
            job.answer.set_exception(error)
