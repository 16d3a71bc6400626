"""Files on the Hugging Face hub. What is cached is used without asking the network."""

import logging
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import TypedDict

from lattice.errors import LatticeError

log = logging.getLogger(__name__)

ANSWER_SECONDS = 12


class _Repository(TypedDict):
    repo_id: str
    revision: str | None
    repo_type: str  # "model" or "dataset"


def fetch(
    name: str, choices: Sequence[str], revision: str | None = None, kind: str = "model"
) -> Path | None:
    """The first of the files that is cached, else the first that the hub has, else None.

    The name of the file's folder is its `revision`, so others can be had from the same commit.
    """
    from huggingface_hub import errors, try_to_load_from_cache

    at = _Repository(repo_id=name, revision=revision, repo_type=kind)
    try:
        # For each file: its path, None if it was never asked for, or a mark that the hub has none.
        cached = {file: try_to_load_from_cache(filename=file, **at) for file in choices}
    except errors.HFValidationError:
        raise LatticeError("there is no such folder", "Check the path.", name) from None
    if paths := [path for path in cached.values() if isinstance(path, str)]:
        return Path(paths[0])
    downloads = (_download(at, file) for file in choices if cached[file] is None)
    return next(filter(None, downloads), None)


def _download(at: _Repository, file: str) -> Path | None:
    from huggingface_hub import errors, hf_hub_download

    name, kind = at["repo_id"], at["repo_type"]
    try:
        _await_answer(at, file)
        return Path(hf_hub_download(filename=file, **at))
    except errors.GatedRepoError as error:
        hint = "Ask for access on its page, then set HF_TOKEN."
        raise LatticeError(f"{name} is a gated {kind}", hint) from error
    except errors.RepositoryNotFoundError as error:
        cause = f"{name} is neither a folder nor a {kind} on the Hugging Face hub"
        raise LatticeError(cause, "Check the spelling. A private one needs HF_TOKEN.") from error
    except Exception as error:  # the kinds depend on the HTTP library, which the hub has changed
        unreachable = isinstance(error, errors.LocalEntryNotFoundError)
        if isinstance(error, errors.EntryNotFoundError) and not unreachable:
            return None
        reason = str(error) or f"the hub did not answer in {ANSWER_SECONDS} seconds"
        raise LatticeError(
            f"{name} is not a folder, and its {file} is not cached and cannot be fetched: {reason}",
            "Where the Hugging Face hub cannot be reached, set HF_ENDPOINT to a mirror and "
            "HF_HUB_DISABLE_XET=1. Or download the model elsewhere, and give its folder.",
        ) from error


def _await_answer(at: _Repository, file: str) -> None:
    """Ask about the file once. A download would try a silent hub again and again, for minutes."""
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

    answer: Future[object] = Future()

    def ask() -> None:
        try:
            url = hf_hub_url(filename=file, **at)
            answer.set_result(get_hf_file_metadata(url, timeout=ANSWER_SECONDS))
        except errors.EntryNotFoundError:
            answer.set_result(None)  # the download finds that again, and records it in the cache
        except Exception as error:
            answer.set_exception(error)

    # On a thread, because a timeout leaves out the name's look-up and starts anew at each address.
    threading.Thread(target=ask, daemon=True).start()
    if getattr(answer.result(ANSWER_SECONDS), "xet_file_data", None):
        log.info("Downloading %s. If that stalls, set HF_HUB_DISABLE_XET=1.", file)
