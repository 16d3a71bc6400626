"""Requests wait here for the tagger, and those that wait together share a batch.

Nothing waits for company: a batch is whatever arrived while the last one was being tagged.
"""

import threading
from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from lattice.tagging.predictions import Prediction

Tag = Callable[[list[str]], list[Prediction]]
Answer = Future[list[Prediction]]

SIZES = (500, 10_000)  # the most characters in a short request, and in a medium one
BATCH = 4000  # characters at which a batch is full, which is one turn of a long request


class Busy(Exception):
    """The queue has no room for the request."""


class Queues:
    """Short, medium and long requests have a queue and a thread each.

    A text is never cut, since its entities could change. So only another thread can keep short
    requests moving while a long text is tagged.
    """

    def __init__(self, tag: Tag, capacity: int) -> None:
        self._queues = [_Queue(tag, capacity) for _ in range(len(SIZES) + 1)]

    def submit(self, texts: list[str]) -> Answer:
        """Raises `Busy`. Cancel the answer to drop the texts that are not yet tagged."""
        job = _Job(texts, sum(map(_size, texts)))
        self._queues[bisect_left(SIZES, job.size)].add(job)
        return job.answer


def _size(text: str) -> int:
    return max(len(text), 1)


@dataclass(eq=False)
class _Job:
    texts: list[str]
    size: int
    found: list[Prediction] = field(default_factory=list)  # for the texts that have had their turn
    answer: Answer = field(default_factory=Future)


class _Queue:
    def __init__(self, tag: Tag, capacity: int) -> None:
        self._tag, self._capacity = tag, capacity
        self._thread = ThreadPoolExecutor(1, "lattice")  # it starts with the first request
        self._lock = threading.Lock()
        self._waiting: deque[_Job] = deque()
        self._held = 0  # characters of the jobs that are waiting or in the batch
        self._running = False

    def add(self, job: _Job) -> None:
        with self._lock:
            if self._held + job.size > self._capacity:
                self._drop_cancelled()
            # An empty queue takes any request, or a large one would be told to retry for ever.
            if self._held and self._held + job.size > self._capacity:
                raise Busy
            self._waiting.append(job)
            self._held += job.size
            if not self._running:
                self._running = True
                self._thread.submit(self._run)

    def _drop_cancelled(self) -> None:
        for job in [job for job in self._waiting if job.answer.cancelled()]:
            self._waiting.remove(job)
            self._held -= job.size

    def _run(self) -> None:
        while batch := self._next_batch():
            self._tag_batch(batch)

    def _next_batch(self) -> dict[_Job, list[str]]:
        """The next texts of the jobs at the head of the queue."""
        batch: dict[_Job, list[str]] = {}
        room = BATCH
        with self._lock:
            self._drop_cancelled()
            while self._waiting and room > 0:
                job = self._waiting.popleft()
                first = last = len(job.found)
                while last < len(job.texts) and room > 0:
                    room -= _size(job.texts[last])
                    last += 1
                batch[job] = job.texts[first:last]
            self._running = bool(batch)
        return batch

    def _tag_batch(self, batch: dict[_Job, list[str]]) -> None:
        try:
            found = iter(self._tag([text for texts in batch.values() for text in texts]))
        except Exception as error:
            for job, texts in batch.items():
                if len(batch) == 1:
                    self._finish(job, error)
                else:  # one request's fault must not fail its neighbours
                    self._tag_batch({job: texts})
            return
        for job, texts in batch.items():
            job.found += [next(found) for _ in texts]
            if len(job.found) == len(job.texts):
                self._finish(job)
            else:
                with self._lock:
                    self._waiting.append(job)  # behind all that arrived during its turn

    def _finish(self, job: _Job, error: Exception | None = None) -> None:
        with self._lock:
            self._held -= job.size
        if not job.answer.set_running_or_notify_cancel():
            return
        if error is None:
            job.answer.set_result(job.found)
        else:
            job.answer.set_exception(error)
