"""The tensor names that earlier releases stored, and what each is called now.

The table applies, row by row, to every model and checkpoint that is loaded. An old name is
therefore never used again for something else.
"""

import re

# A row names a tensor, or a module with all that is in it. `*` is a layer's number, as in
# "backbone.layers.*.old": "backbone.layers.*.new".
TENSORS: dict[str, str] = {
    "backbone.layers.*.widen": "backbone.layers.*.intermediate",
    "backbone.layers.*.narrow": "backbone.layers.*.output",
    "output": "decoder.projection",
    "decoder.moves": "decoder.crf.transitions",
    "decoder.start": "decoder.crf.start",
    "decoder.end": "decoder.crf.end",
}


def tensor_name(stored: str) -> str:
    for old, new in TENSORS.items():
        pattern = re.escape(old).replace(r"\*", r"(\d+)")
        stored = re.sub(rf"^{pattern}(?=\.|$)", new.replace("*", r"\1"), stored)
    return stored
