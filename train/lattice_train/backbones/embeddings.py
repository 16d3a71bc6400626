"""A backbone's input: the characters' vectors, and their absolute positions where it has any."""

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor, nn

from lattice_train.backbones.config import BackboneConfig
from lattice_train.nn.dropout import Dropout

BERT_STD = 0.02


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """[n] -> [n, width]: column 2k is sin(p / 10000^(2k/width)), and column 2k + 1 its cosine."""
    exponents = torch.arange(0, width, 2, device=positions.device) / width
    angles = positions[:, None] / 10000**exponents
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)[:, :width]


class Embeddings(nn.Module):
    """The table of characters, whose entries start with the standard deviation `std`."""

    def __init__(self, config: BackboneConfig, std: float) -> None:
        super().__init__()
        self.std = std
        table = nn.init.normal_(torch.empty(config.vocab_size, config.width), std=std)
        self.characters: nn.Embedding = nn.Embedding.from_pretrained(table, freeze=False)
        self.dropout = Dropout(config.dropout)

    @torch.no_grad()
    def start_from(self, ids: npt.ArrayLike, vectors: npt.ArrayLike) -> None:
        """Give the rows `ids` [k] the directions of `vectors` [k, any width], at our own scale."""
        table = self.characters.weight
        width = table.shape[1]
        rows = torch.from_numpy(np.asarray(ids).astype(np.int64))
        points = torch.from_numpy(np.asarray(vectors).astype(np.float64))
        known = points.any(dim=1)  # zeros stand for a character that has no vector
        rows, points = rows[known], points[known]
        points -= points.mean(dim=0)
        if points.shape[1] > width:
            principal_axes = torch.linalg.eigh(points.T @ points).eigenvectors[:, -width:]
            points = points @ principal_axes
        # A rotation keeps every angle, and unlike padding with zeros it leaves no column idle.
        points = points @ nn.init.orthogonal_(points.new_empty(points.shape[1], width))
        lengths = points.norm(dim=1, keepdim=True)
        points *= self.std * width**0.5 / lengths
        usable = lengths[:, 0] > 0  # a vector at the very centre has no direction
        table[rows[usable].to(table.device)] = points[usable].to(table)


class TransformerEmbeddings(Embeddings):
    def __init__(self, config: BackboneConfig) -> None:
        # Once multiplied by √d, a character weighs about as much as its position.
        super().__init__(config, std=config.width**-0.5)

    def forward(self, input_ids: Tensor) -> Tensor:
        """[B, n] -> [B, n, d]"""
        width = self.characters.embedding_dim
        hidden = self.characters(input_ids) * width**0.5
        positions = torch.arange(input_ids.shape[1], device=input_ids.device)
        output: Tensor = self.dropout(hidden + sinusoids(positions, width).to(hidden.dtype))
        return output


class BertEmbeddings(Embeddings):
    """BERT's input, and NEZHA's, which has no positions."""

    def __init__(self, config: BackboneConfig) -> None:
        super().__init__(config, std=BERT_STD)
        self.segment = nn.Parameter(torch.zeros(config.width))  # all our text is "sentence A"
        self.positions: nn.Parameter | None = None
        if config.architecture == "bert" and config.max_positions:
            # A small corpus is slow to teach random positions which of them are neighbours.
            waves = sinusoids(torch.arange(config.max_positions, device="cpu"), config.width)
            self.positions = nn.Parameter((BERT_STD * waves).to(self.segment.device))
        self.norm = nn.LayerNorm(config.width, config.norm_eps)

    def forward(self, input_ids: Tensor) -> Tensor:
        """[B, n] -> [B, n, d]"""
        hidden = self.characters(input_ids) + self.segment
        if self.positions is not None:
            hidden = hidden + self.positions[: input_ids.shape[1]]
        output: Tensor = self.dropout(self.norm(hidden))
        return output
