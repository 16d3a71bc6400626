"""Character encoders (the Transformer, BERT and NEZHA), and their pretrained weights."""
