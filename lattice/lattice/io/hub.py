"""Files on the Hugging Face hub. What is cached is used without asking the network."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from lattice.errors import LatticeError

log = logging.getLogger(__name__)

ANSWER_SECONDS = 12
_ADDRESSES = "Write it as hf://owner/repo/file, hf://owner/repo@revision/file or hf://datasets/…"


def local_path(path: Path) -> Path:
    """The path itself, or the downloaded file if it is an address such as hf://owner/repo/file."""
    if path.parts[:1] != ("hf:",):
        return path
    from huggingface_hub import errors, parse_hf_uri

    address = "hf://" + "/".join(path.parts[1:])  # a Path keeps one of the two slashes
    try:
        uri = parse_hf_uri(address)
    except errors.HfUriError:
        uri = None
    if not uri or not uri.is_repo or not uri.path_in_repo or ".." in path.parts:
        raise LatticeError("not the address of a file on the hub", _ADDRESSES, address)
    if file := fetch(uri.id, [uri.path_in_repo], uri.revision, uri.type):
        return file
    raise LatticeError("no such file on the hub", _ADDRESSES, address)


def fetch(
    name: str, choices: Sequence[str], revision: str | None = None, kind: str = "model"
) -> Path | None:
    """The first of the files that is cached, else the first that the hub has, else None.

    The name of the file's folder is its `revision`, so others can be had from the same commit.
    """
    from huggingface_hub import errors, try_to_load_from_cache

    try:
        # For each file: its path, None if it was never asked for, or a mark that the hub had none.
        cached = [try_to_load_from_cache(name, file, None, revision, kind) for file in choices]
    except errors.HFValidationError:
        raise LatticeError("there is no such folder", "Check the path.", name) from None
    if paths := [path for path in cached if isinstance(path, str)]:
        return Path(paths[0])
    fixed = re.fullmatch("[0-9a-f]{40}", revision or "")  # a branch gains files; a commit cannot
    asked = (file for file, mark in zip(choices, cached, strict=True) if not (mark and fixed))
    return next(filter(None, (_download(name, file, revision, kind) for file in asked)), None)


def _download(name: str, file: str, revision: str | None, kind: str) -> Path | None:
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_download, hf_hub_url

    try:
        try:  # once, since a download would try a silent hub again and again, for minutes
            url = hf_hub_url(name, file, repo_type=kind, revision=revision)
            if get_hf_file_metadata(url, timeout=ANSWER_SECONDS).xet_file_data:
                log.info("Downloading %s. If that stalls, set HF_HUB_DISABLE_XET=1.", file)
        except errors.RemoteEntryNotFoundError:
            pass  # the download finds that again, and records it in the cache
        return Path(hf_hub_download(name, file, repo_type=kind, revision=revision))
    except errors.RemoteEntryNotFoundError:
        return None
    except errors.GatedRepoError as error:
        hint = "Ask for access on its page, then set HF_TOKEN."
        raise LatticeError(f"{name} is a gated {kind}", hint) from error
    except errors.RepositoryNotFoundError as error:
        cause = f"{name} is neither a folder nor a {kind} on the Hugging Face hub"
        raise LatticeError(cause, "Check the spelling. A private one needs HF_TOKEN.") from error
    except errors.RevisionNotFoundError as error:
        hint = "Give one of its branches, tags or commits."
        raise LatticeError(f"{name} has no revision {revision}", hint) from error
    except Exception as error:  # the kinds depend on the HTTP library, which the hub has changed
        raise LatticeError(
            f"{name} is not a folder, and its {file} is not cached and cannot be fetched: {error}",
            "Where the Hugging Face hub cannot be reached, set HF_ENDPOINT to a mirror and "
            "HF_HUB_DISABLE_XET=1. Or download the model elsewhere, and give its folder.",
        ) from error
