"""The choices that opening a lexicon offers. Importing this loads nothing heavy."""

FORMATS = (
    "auto",
    "word2vec",
    "word2vec-binary",
    "fasttext-binary",
    "gensim",
    "words",
    "table",
    "jieba",
    "hanlp",
    "lac",
    "pinyin",
)
NORMALIZATIONS = ("l2", "none", "minmax")
UNITS = ("word", "character", "bigram")  # what `train_vectors` gives vectors to
