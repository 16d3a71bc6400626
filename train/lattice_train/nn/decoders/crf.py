"""A linear-chain CRF over BMES tags: as our models' decoder, and for users' own models."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from lattice.errors import LatticeError
from lattice_train.devices import autocast
from lattice_train.nn.decoders.tags import TagDecoder, Transitions, fitting_tags
from lattice_train.nn.kernels.crf import (
    negative_log_likelihood,
    on_host,
    partial_log_loss,
    unpadded,
)


class CRFDecoder(TagDecoder):
    learns_transitions = True

    def tag_loss(self, emissions: Tensor, tags: Tensor, lengths: Tensor) -> Tensor:
        return negative_log_likelihood(emissions, tags, lengths, *self.crf())

    def partial_loss(self, emissions: Tensor, fits: Tensor, lengths: Tensor) -> Tensor:
        return partial_log_loss(emissions, fits, lengths, *self.crf())

    def soft_loss(self, emissions: Tensor, marginals: Tensor, lengths: Tensor) -> Tensor:
        """log Z less the expected score, if a tag depends on the one before only in that the pair
        must be well formed. So a teacher's marginals give the count of each transition too."""
        transitions, start, end = scores = self.crf()
        allowed = transitions.isfinite().float()
        last = torch.arange(len(lengths), device=lengths.device), lengths - 1

        def score(tags: Tensor) -> Tensor:
            before, after = tags[:, :-1].flatten(0, 1), tags[:, 1:].flatten(0, 1)
            pairs = (before / (after @ allowed.T).clamp(min=1e-6)).T @ after * allowed
            counted = (pairs, transitions), (tags[:, 0], start), (tags[last], end)
            moves = sum((count * each.nan_to_num(neginf=0)).sum() for count, each in counted)
            return (tags * emissions).sum() + moves

        # log Z is the loss of any one path plus its score, and all O is always a path.
        path = torch.zeros(emissions.shape[:2], dtype=torch.int64, device=emissions.device)
        outside = nn.functional.pad(unpadded(lengths, path.shape[1])[..., None], (0, len(end) - 1))
        with autocast(emissions.device, "fp32"):
            loss = negative_log_likelihood(emissions, path, lengths, *scores)
            return loss + score(outside.float()) - score(marginals)


class CRF(nn.Module):
    """A CRF over a dataset's `labels`, for batches from `collate`.

    Emissions are [B, n, len(labels)], where n is the batch's longest sample. The batch may be on
    any device. Tag sequences that are not well formed have no probability.
    """

    def __init__(self, labels: Sequence[str]) -> None:
        super().__init__()
        self.labels = tuple(labels)
        names = [tag[2:] for tag in self.labels[1::4]]
        if self.labels != ("O", *(f"{role}-{name}" for name in names for role in "BMES")):
            cause = "the CRF's labels must be O, and then the B-, M-, E- and S- tags of each label"
            raise LatticeError(cause, "Give a dataset's `labels`.")
        self._scores = Transitions(len(self.labels), learned=True)

    def loss(self, emissions: Tensor, batch: Mapping[str, Tensor]) -> Tensor:
        """The negative log-likelihood of `label_ids`, as a mean over the samples.

        If the batch has `known_labels`, an O may stand for any label that is not known.
        """
        lengths = self._lengths(emissions, batch)
        if "label_ids" not in batch:
            raise LatticeError("this batch has no label_ids", "Take it from a labelled split.")
        tags = batch["label_ids"].to(emissions.device).clamp(min=0)
        if (known := batch.get("known_labels")) is None:
            return negative_log_likelihood(emissions, tags, lengths, *self._scores()) / len(tags)
        # The labels that only dev or test has come last. Training takes them to be absent.
        known = nn.functional.pad(known, (0, len(self.labels) // 4 - known.shape[1]), value=True)
        fits = fitting_tags(tags, known.to(tags.device))
        return partial_log_loss(emissions, fits, lengths, *self._scores()) / len(tags)

    def decode(self, emissions: Tensor, batch: Mapping[str, Tensor]) -> list[list[int]]:
        """Each sample's best tags, as places in `labels`: one for each character."""
        lengths = self._lengths(emissions, batch)
        paths = on_host(emissions, lengths, *self._scores()).best_tags().tolist()
        return [path[:length] for path, length in zip(paths, lengths.tolist(), strict=True)]

    def _lengths(self, emissions: Tensor, batch: Mapping[str, Tensor]) -> Tensor:
        lengths = batch["n_chars"]
        if emissions.shape != (shape := (len(lengths), int(lengths.max()), len(self.labels))):
            cause = f"the emissions have shape {tuple(emissions.shape)}, and must have {shape}"
            raise LatticeError(cause, "Give each character, and no word, one score for each tag.")
        return lengths.to(emissions.device)
