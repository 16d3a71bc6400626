"""Checkpoints named on the Hugging Face hub. What is cached is used without asking the network."""

import logging
from collections.abc import Sequence
from pathlib import Path

import huggingface_hub
from huggingface_hub import errors

from lattice.errors import LatticeError
from lattice_train.backbones.files import weight_files
from lattice_train.backbones.layouts import CONFIG_FILES, VOCABULARY_FILE, WEIGHT_FILES

log = logging.getLogger(__name__)

_USE_A_FOLDER = "or give a folder that holds config.json, vocab.txt and the weights."


def fetch_config(name: str) -> Path:
    """The cache's folder for the model `name`, with at least its config in it."""
    config = _fetch_first(name, CONFIG_FILES, revision=None)
    if config is None:
        raise LatticeError(f"{name} has no {CONFIG_FILES[0]}", f"Check the name, {_USE_A_FOLDER}")
    return config.parent


def fetch_rest(name: str, folder: Path) -> None:
    """Add the weights and vocabulary to a `folder` from `fetch_config`, from the same commit."""
    revision = folder.name
    if entry := _fetch_first(name, WEIGHT_FILES, revision):
        for file in weight_files(entry):
            _fetch_first(name, [file.name], revision)
    try:
        _fetch_first(name, [VOCABULARY_FILE], revision)
    except LatticeError as error:  # the model itself is whole, and can be used offline
        log.warning("Going on without %s: %s", VOCABULARY_FILE, error.cause)


def _fetch_first(name: str, choices: Sequence[str], revision: str | None) -> Path | None:
    """The first of the files that is cached, else the first that the hub has, else None."""
    try:
        # For each file: its path, None if it was never asked for, or a mark that the hub has none.
        cached = {
            file: huggingface_hub.try_to_load_from_cache(name, file, revision=revision)
            for file in choices
        }
    except errors.HFValidationError:
        raise LatticeError("there is no such folder", "Check the path.", name) from None
    if paths := [path for path in cached.values() if isinstance(path, str)]:
        return Path(paths[0])
    downloads = (_download(name, file, revision) for file in choices if cached[file] is None)
    return next(filter(None, downloads), None)


def _download(name: str, file: str, revision: str | None) -> Path | None:
    try:
        return Path(huggingface_hub.hf_hub_download(name, file, revision=revision))
    except errors.GatedRepoError as error:
        raise LatticeError(
            f"{name} is a gated model", "Ask for access on its page, then set HF_TOKEN."
        ) from error
    except errors.RepositoryNotFoundError as error:
        raise LatticeError(
            f"{name} is neither a folder nor a model on the Hugging Face hub",
            "Check the spelling. A private model needs HF_TOKEN.",
        ) from error
    except Exception as error:  # the kinds depend on the HTTP library, which the hub has changed
        unreachable = isinstance(error, errors.LocalEntryNotFoundError)
        if isinstance(error, errors.EntryNotFoundError) and not unreachable:
            return None
        reason = "the Hugging Face hub is unreachable or refused" if unreachable else str(error)
        raise LatticeError(
            f"{name} is not a folder, and its {file} is not cached and cannot be fetched: {reason}",
            f"Check the name, the network and HF_HUB_OFFLINE, set HF_ENDPOINT to a mirror, "
            f"{_USE_A_FOLDER}",
        ) from error
