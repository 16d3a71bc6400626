"""Tell the user which decoder a run has, and which of train's entities it cannot learn."""

import logging
from collections.abc import Container

from lattice.dataset.dataset import Dataset
from lattice.errors import Hint
from lattice_train.spec import ModelSpec, train_nesting

log = logging.getLogger(__name__)


_OF_SPANS, _OF_TAGS = ("span_width", "boundary_smoothing", "threshold"), ("smoothing",)


def describe_decoder(dataset: Dataset, spec: ModelSpec, changed: Container[str]) -> None:
    """`changed` are the settings that the user gave."""
    nesting, decoder = train_nesting(dataset), spec.settings.decoder
    for name in _OF_TAGS if spec.spans else _OF_SPANS:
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
    log.info("%s. The decoder is span, for entities of up to %d characters.", found, width)
    if longer := nesting.longer_than(width):
        message = f"Entities of train that are longer, and cannot be learned: {longer:,}. "
        log.warning(Hint(message + "Raise span_width with {settings} to keep them.", settings=...))
