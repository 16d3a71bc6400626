"""The tagger that opens trained models too. Only those load torch."""

from pathlib import Path
from typing import Any

from lattice.lexicon.sources import Paths
from lattice.tagging import tagger
from lattice.tagging.network import Network
from lattice.tagging.predictions import Prediction as Prediction


class Tagger(tagger.Tagger):
    """A trained model or a dictionary, from `Tagger.load`. Call it on texts of any length."""

    @staticmethod
    def _open_trained(folder: Path, device: str, gaz: Paths, reading: dict[str, Any]) -> Network:
        from lattice_train.backend import load_network

        return load_network(folder, device, gaz, reading)
