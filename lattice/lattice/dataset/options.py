"""A build's defaults and choices, apart from the code, so that `lattice --help` stays quick."""

OUTPUT = "lattice-data"
MAX_CHARS = 256
MAX_TOKENS = 1024
MATCHERS = ("compiled", "pygtrie")
FEW_MATCHES = 0.02  # words a character; a general lexicon gives 0.4 to 0.8
