"""A trained model as an ONNX graph, in a folder that `lattice.Tagger` runs with no torch.

The graph is written node by node, not traced, so that whatever is constant for a character, a word
or a distance becomes a table. Each function here mirrors one torch module, and every export is
checked against torch.
"""
