"""How long jobs report progress without printing.

Library code opens a `task` and advances it; nothing shows unless a caller is `watching`. Warnings
and notes go through `logging`.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], None]
Watcher = Callable[[str, int | None], AbstractContextManager[Advance]]

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def task(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Open a task of `total` units. The context's value advances it by a number of units."""
    watcher = _watcher.get()
    return watcher(description, total) if watcher else nullcontext(lambda _: None)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Hand every task opened inside this block to `watcher`."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
