"""One encoder for the original Transformer, BERT and NEZHA, and BERT's masked-word head."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from lattice.errors import LatticeError
from lattice_train.backbones.config import Activation, BackboneConfig
from lattice_train.backbones.embeddings import BERT_STD, BertEmbeddings, TransformerEmbeddings
from lattice_train.backbones.nezha import Inline, InlineWords, Relative
from lattice_train.nn.dropout import Dropout

ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
}
# Not cuDNN's, which plans afresh for each new shape: batches cut by length come in hundreds.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Attend(Protocol):
    """A rule of attention, bound to one batch's padding and positions."""

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, dropout: Dropout) -> Tensor:
        """query [B, H, q, z], key and value [B, H, k, z] -> [B, H, q, z]"""


@dataclass(frozen=True)
class DotProduct:
    mask: Tensor  # [B, k], true at the keys that are not padding

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, dropout: Dropout) -> Tensor:
        p = dropout.p if dropout.training else 0.0
        with sdpa_kernel(_KERNELS):
            return F.scaled_dot_product_attention(query, key, value, self.mask[:, None, None], p)


class SelfAttention(nn.Module):
    def __init__(self, config: BackboneConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.query = nn.Linear(config.width, config.width)
        self.key = nn.Linear(config.width, config.width)
        self.value = nn.Linear(config.width, config.width)
        self.output = nn.Linear(config.width, config.width)
        self.dropout = Dropout(config.attention_dropout)

    def forward(self, hidden: Tensor, attend: Attend, queries: int) -> Tensor:
        """hidden [B, L, d] -> [B, queries, d]: what the first `queries` tokens read from all L."""
        query = self._by_head(self.query(hidden[:, :queries]))
        key, value = self._by_head(self.key(hidden)), self._by_head(self.value(hidden))
        read = attend(query, key, value, self.dropout)
        output: Tensor = self.output(read.transpose(1, 2).flatten(2))
        return output

    def _by_head(self, projected: Tensor) -> Tensor:
        """[B, L, d] -> [B, H, L, z]"""
        return torch.unflatten(projected, 2, (self.heads, -1)).transpose(1, 2)


class Layer(nn.Module):
    """Self-attention, then a feed-forward network, each with a residual and a LayerNorm."""

    def __init__(self, config: BackboneConfig) -> None:
        super().__init__()
        self.pre_norm = config.architecture == "transformer"
        self.attention = SelfAttention(config)
        self.attention_norm = nn.LayerNorm(config.width, config.norm_eps)
        self.intermediate = nn.Linear(config.width, config.feed_forward)
        self.activation = ACTIVATIONS[config.activation]
        self.output = nn.Linear(config.feed_forward, config.width)
        self.feed_forward_norm = nn.LayerNorm(config.width, config.norm_eps)
        self.dropout = Dropout(config.dropout)
        for module in self.modules():
            if isinstance(module, nn.Linear):
                # Small weights start a layer near the identity, so characters reach the decoder.
                nn.init.normal_(module.weight, std=BERT_STD)
                nn.init.zeros_(module.bias)

    def forward(self, hidden: Tensor, attend: Attend, queries: int) -> Tensor:
        """hidden [B, L, d] -> the new states of its first `queries` tokens, [B, queries, d]"""
        return self.finish(self.read(hidden, attend, queries))

    def read(self, hidden: Tensor, attend: Attend, queries: int) -> Tensor:
        """The part in which tokens meet: attention and its residual."""
        normed = self.attention_norm(hidden) if self.pre_norm else hidden
        read: Tensor = self.dropout(self.attention(normed, attend, queries))
        return hidden[:, :queries] + read

    def finish(self, hidden: Tensor) -> Tensor:
        """The rest, which takes each token [..., d] by itself."""
        if self.pre_norm:
            return hidden + self._feed_forward(self.feed_forward_norm(hidden))
        hidden = self.attention_norm(hidden)
        output: Tensor = self.feed_forward_norm(hidden + self._feed_forward(hidden))
        return output

    def _feed_forward(self, hidden: Tensor) -> Tensor:
        output: Tensor = self.dropout(self.output(self.activation(self.intermediate(hidden))))
        return output


class Backbone(nn.Module):
    """Turns character ids into states. After `admit_words`, a NEZHA reads matched words as well."""

    def __init__(self, config: BackboneConfig) -> None:
        super().__init__()
        self.config = config
        pre_norm = config.architecture == "transformer"
        self.inputs = TransformerEmbeddings(config) if pre_norm else BertEmbeddings(config)
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.layers))
        self.final_norm = nn.LayerNorm(config.width, config.norm_eps) if pre_norm else nn.Identity()
        self.inline: Inline | None = None

    @property
    def embedding(self) -> nn.Embedding:
        """The table of characters."""
        return self.inputs.characters

    def admit_words(self, word_dim: int) -> None:
        """Add the new parameters through which NEZHA reads word vectors of this width."""
        if self.config.architecture != "nezha":
            raise LatticeError(
                f"words can go inside a nezha backbone only, not a {self.config.architecture}",
                "Give a pretrained NEZHA, or use the recipe bert-flat.",
            )
        self.inline = Inline(self.config, word_dim)

    def new_parameters(self) -> Iterator[nn.Parameter]:
        """The parameters that no pretrained model has."""
        if self.inline is not None:
            yield from self.inline.parameters()

    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        """input_ids and attention_mask (0 at padding) [B, n] -> last hidden states [B, n, d]"""
        return self.states(input_ids, attention_mask)

    def states(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        *,
        last: int = 1,
        words: InlineWords | None = None,
    ) -> Tensor:
        """As `forward`, but the mean output [B, n, d] of the `last` layers. Words have no rows."""
        if last < 1:
            raise ValueError(f"last must be at least 1, not {last}")
        n = input_ids.shape[1]
        hidden, rules = self._enter(input_ids, attention_mask, words)
        outputs: list[Tensor] = []
        for index, (layer, attend) in enumerate(zip(self.layers, rules, strict=True)):
            remaining = len(self.layers) - index
            # Nothing reads the words after the last layer, so there only the characters ask.
            hidden = layer(hidden, attend, hidden.shape[1] if remaining > 1 else n)
            if remaining <= last:
                outputs.append(self.final_norm(hidden[:, :n]))
        return outputs[0] if len(outputs) == 1 else torch.stack(outputs).mean(dim=0)

    def states_at(self, input_ids: Tensor, attention_mask: Tensor, places: Tensor) -> Tensor:
        """`forward(…).flatten(0, 1)[places]`, without the last layer's work for other places."""
        hidden, rules = self._enter(input_ids, attention_mask, None)
        *lower, top = self.layers
        assert isinstance(top, Layer)
        for layer, attend in zip(lower, rules, strict=False):
            hidden = layer(hidden, attend, hidden.shape[1])
        read = top.read(hidden, rules[-1], hidden.shape[1]).flatten(0, 1).index_select(0, places)
        states: Tensor = self.final_norm(top.finish(read))
        return states

    def _enter(
        self, input_ids: Tensor, attention_mask: Tensor | None, words: InlineWords | None
    ) -> tuple[Tensor, Sequence[Attend]]:
        """The first layer's input, and each layer's rule of attention."""
        n = input_ids.shape[1]
        if self.config.max_positions is not None and n > self.config.max_positions:
            raise LatticeError(
                f"the backbone reads at most {self.config.max_positions} positions, not {n}",
                "Cut the text into shorter samples, or use NEZHA, which has no limit.",
            )
        if words is not None and self.inline is None:
            raise ValueError("this backbone reads words only after admit_words")
        mask = (torch.ones_like(input_ids) if attention_mask is None else attention_mask).bool()

        hidden = self.inputs(input_ids)
        rules: Sequence[Attend]
        if self.config.architecture != "nezha":
            rules = [DotProduct(mask)] * len(self.layers)
        elif self.inline is None:
            rules = [Relative.among_characters(self.config, mask)] * len(self.layers)
        else:
            hidden, rules = self.inline(hidden, Relative.among_characters(self.config, mask), words)
        return hidden, rules


class Head(nn.Module):
    """Predicts masked characters. Its output layer is the backbone's table of characters.

    Given each entry's count [V] in the text, it starts by predicting those frequencies.
    """

    def __init__(self, config: BackboneConfig, counts: Tensor | None = None) -> None:
        super().__init__()
        self.dense = nn.Linear(config.width, config.width)
        self.activation = ACTIVATIONS[config.activation]
        self.norm = nn.LayerNorm(config.width, config.norm_eps)
        counts = torch.ones(config.vocab_size) if counts is None else counts.float()
        self.bias = nn.Parameter(((counts + 0.5) / counts.sum()).log())
        nn.init.normal_(self.dense.weight, std=BERT_STD)
        nn.init.zeros_(self.dense.bias)

    def forward(self, states: Tensor, table: Tensor) -> Tensor:
        """states [k, d], table [V, d] -> logits [k, V]"""
        return F.linear(self.norm(self.activation(self.dense(states))), table, self.bias)


class MaskedLM(nn.Module):
    def __init__(self, backbone: Backbone, head: Head) -> None:
        super().__init__()
        self.backbone, self.head = backbone, head

    def forward(self, input_ids: Tensor, mask: Tensor, places: Tensor) -> Tensor:
        """input_ids and mask [B, n] -> the logits [k, V] at `places` [k], counted row by row"""
        states = self.backbone.states_at(input_ids, mask, places)
        logits: Tensor = self.head(states, self.backbone.embedding.weight)
        return logits
