"""What a run is, and whether a command goes on with an earlier one."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from lattice.errors import Hint, LatticeError
from lattice_train.settings import Settings, own_settings

log = logging.getLogger(__name__)


@dataclass
class Run:
    recipe: str
    changes: dict[str, Any]  # the user's, to the recipe
    settings: Settings  # resolved when the run began, and kept whatever the recipe becomes
    fingerprints: dict[str, str | None] = field(default_factory=dict)  # of what it reads
    epochs: list[dict[str, int | float]] = field(default_factory=list)  # the finished ones' metrics
    best_epoch: int = 0  # counted from 1
    samples: int = 0  # done in the epoch under way
    loss: float = 0.0  # summed over those

    @property
    def best(self) -> dict[str, float]:
        return self.epochs[self.best_epoch - 1]


def choose_run(
    output: Path,
    earlier: Run | None,
    resume: bool,
    recipe: str,
    changes: dict[str, Any],
    resolved: Callable[[str, dict[str, Any]], Settings],
    fingerprints: Callable[[Settings], dict[str, str | None]],
) -> Run:
    """The earlier run if it is the one asked for, since starting again would only repeat it.

    With no `recipe`, the earlier run's stands, and is not read again.
    """
    if earlier and not recipe:
        run, differing = earlier, _contradicted(earlier, changes)
    else:
        changes = earlier.changes | changes if resume and earlier else changes
        run = Run(recipe, changes, resolved(recipe, changes))
        differing = _differences(earlier, run, resume) if earlier else []
    if earlier:
        now = {} if differing else fingerprints(earlier.settings)
        differing += [name for name in now if now[name] != earlier.fingerprints.get(name)]
        if not (names := ", ".join(differing)):
            return earlier
        if resume:
            hint = Hint("Give what it had, or leave out {resume} to start anew.", resume=True)
            raise LatticeError(f"cannot resume: the earlier run differs in {names}", hint, output)
        log.warning("This replaces an unfinished run that differs in %s.", names)
    return replace(run, fingerprints=fingerprints(run.settings))


def _contradicted(earlier: Run, changes: Mapping[str, Any]) -> list[str]:
    """The settings to which `changes` give other values than the earlier run has."""
    had = earlier.settings
    freeze = changes.get("freeze", "auto")
    frozen = had.freeze if freeze == "auto" else had.epochs if freeze is True else freeze
    wanted = {**changes, "freeze": min(frozen, had.epochs)}
    return [name for name, value in wanted.items() if value not in (getattr(had, name), "auto")]


def _differences(earlier: Run, asked: Run, resume: bool) -> list[str]:
    """The settings in which the user asks for another run than the earlier one.

    A built-in recipe may have changed since, which is no wish of theirs.
    """
    had = asdict(earlier.settings)
    differing = [name for name, value in asdict(asked.settings).items() if had[name] != value]
    if Path(asked.recipe).name != Path(earlier.recipe).name:
        return differing
    wishes = own_settings(asked.recipe) | (set() if resume else {"precision"})  # the device's
    wishes |= {name for name, _ in earlier.changes.items() ^ asked.changes.items()}
    wished = [name for name in differing if name in wishes]
    if differing and not wished:
        log.info("The earlier run keeps its own %s; a new run would differ.", ", ".join(differing))
    return wished
