"""Hold an exported network to the trained one, on sample text."""

from pathlib import Path

import numpy as np
import torch

from lattice.errors import Hint, LatticeError
from lattice.features.inputs import InputSpec
from lattice.tagging.onnx import OnnxBackend, load_network
from lattice_train.batches import Batcher
from lattice_train.models.base import Model

_SENTENCES = ("王小明2019年毕业于兰州大学，现任ABC公司总经理。", "南京市长江大桥", "😀")
_WORDS = (3, 8, 16, 32)  # in each of the texts that are made of the model's own words
# The root mean square of the difference, as a share of the spread of the logits. Rounding gives
# about a tenth of these.
_TOLERANCE, _INT8_TOLERANCE = 0.03, 0.2
_LEAST = -30  # how far below this a logit lies makes no difference to any entity


@torch.no_grad()
def check_against_torch(folder: Path, inputs: InputSpec, model: Model, int8: bool) -> float:
    """The largest difference in any sample. One that rounding cannot explain is an error."""
    network = load_network(folder, (), {})
    exported, backend = network.inputs, network.backend
    assert isinstance(backend, OnnxBackend)
    texts = _sample_texts(exported)
    lattices, batcher = inputs.lattices(texts), Batcher(inputs, None, torch.device("cpu"))
    expected = model.logits(batcher.unpack(batcher.pack(lattices))).numpy()
    found = backend.logits(exported.lattices(texts))
    real = np.arange(expected.shape[1]) < lattices.texts.lengths[:, None]
    expected, found = (
        each[real].clip(_LEAST).reshape(real.sum(), -1) for each in (expected, found)
    )
    squares = np.add.reduceat(((found - expected) ** 2).mean(1), lattices.texts.bounds[:-1])
    difference = float(np.sqrt(squares / lattices.texts.lengths).max() / (expected.std() + 1e-6))
    if not difference <= (_INT8_TOLERANCE if int8 else _TOLERANCE):  # NaN fails too
        cause = f"the exported network differs from the trained one by {difference:.1%}"
        hint: str = "Nothing was written. Please report this, with the model's model.json."
        if int8:
            hint = Hint("Nothing was written. Export it without {int8}.", int8=True)
        raise LatticeError(cause, hint)
    return difference


def _sample_texts(inputs: InputSpec) -> list[str]:
    """Half of the words are the training text's, and half are any of the lexicon's."""
    random, lexicon, seen = np.random.default_rng(0), inputs.lexicon, inputs.feature_vocab.words
    texts = list(_SENTENCES)
    for count in _WORDS:
        rows = random.integers(len(lexicon), size=count)
        if len(seen):
            rows[::2] = random.choice(seen, len(rows[::2]))
        rows[-1] = len(lexicon) - 1  # of the last file, which may be a dictionary
        texts.append("".join(word[:12] for word in lexicon.words(rows)))
    return texts
