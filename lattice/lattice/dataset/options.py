"""A build's defaults and choices, apart from the code, so that `lattice --help` stays quick."""

OUTPUT = "lattice-data"
MAX_CHARS = 256
MAX_TOKENS = 1024
MATCHERS = ("compiled", "pygtrie")
