"""Tell the user which decoder a run has, and which of train's entities it cannot learn."""

import logging
from collections.abc import Container

from lattice.dataset.dataset import Dataset
from lattice.errors import Hint
from lattice_train.spec import ModelSpec, train_nesting

log = logging.getLogger(__name__)

_OF_SPANS = ("span_width", "boundary_smoothing")
_UNREAD = {"crf": _OF_SPANS, "softmax": _OF_SPANS, "span": ("smoothing",), "joint": ()}


def describe_decoder(dataset: Dataset, spec: ModelSpec, changed: Container[str]) -> None:
    """`changed` are the settings that the user gave."""
    nesting, decoder = train_nesting(dataset), spec.settings.decoder
    for name in _UNREAD[decoder]:
        if name in changed:
            log.warning("The setting %s has no effect with the %s decoder.", name, decoder)
    overlap = f"{nesting.overlapping:,} of train's entities ({nesting.share:.1%}) overlap another"
    found = overlap if nesting.overlapping else "No entities of train overlap"
    if not spec.spans:
        if nesting.matters:
            message = f"{found}, and the {decoder} decoder cannot learn them. Use {{settings}}."
            log.warning(Hint(message, settings={"decoder": "span"}))
        else:
            log.info("%s. The decoder is %s.", found, decoder)
        return
    width = spec.spans.width
    log.info("%s. The decoder is %s, for entities of up to %d characters.", found, decoder, width)
    if decoder == "joint" and nesting.matters:
        message = "Its CRF cannot learn inner entities, so it finds fewer than with {settings}."
        log.warning(Hint(message, settings={"decoder": "span"}))
    if longer := nesting.longer_than(width):
        message = f"Entities of train that are longer, and cannot be learned: {longer:,}. "
        log.warning(Hint(message + "Raise span_width with {settings} to keep them.", settings=...))
