"""The choices and the limits of a lexicon. Importing this loads nothing heavy."""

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

MAX_WORD = 1024  # characters
MAX_WIDTH = 16384  # values in a vector
MAX_LABELS = 4096  # distinct ones in a file
MAX_SOURCES = 64  # a word's sources are the bits of one number
