"""Your own model on prebuilt shards: python examples/own_model.py DATA [EPOCHS]"""

import sys

import torch
from torch import nn
from torch.utils.data import DataLoader

from lattice_train import CRF, FlatEncoder, ShardDataset, collate

torch.manual_seed(0)
train, dev = (ShardDataset(sys.argv[1], split) for split in ("train", "dev"))
data = train.dataset
# One table for all tokens: the characters, then the words with their pretrained vectors.
vectors = torch.tensor(data.embeddings)
table = torch.cat([torch.randn(data.offset, vectors.shape[1]) * vectors.std(), vectors])
embed = nn.Sequential(nn.Embedding.from_pretrained(table, False), nn.Linear(table.shape[1], 64))
encoder, output, crf = FlatEncoder(64, heads=4), nn.Linear(64, len(data.labels)), CRF(data.labels)
model = nn.ModuleList([embed, encoder, output, crf])
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3, fused=True)


def emissions(batch):
    return output(encoder(embed(batch["token_ids"]), batch))


for epoch in range(int(sys.argv[2]) if sys.argv[2:] else 3):
    model.train()
    for batch in DataLoader(train, batch_size=16, shuffle=True, collate_fn=collate):
        optimizer.zero_grad()
        crf.loss(emissions(batch), batch).backward()
        optimizer.step()
    model.eval()
    right = 0
    for batch in DataLoader(dev, batch_size=16, collate_fn=collate):
        paths = zip(crf.decode(emissions(batch), batch), batch["label_ids"], strict=True)
        right += sum(path == gold[: len(path)].tolist() for path, gold in paths)
    print(f"Epoch {epoch + 1}: dev samples with every tag right: {right / len(dev):.3f}")
