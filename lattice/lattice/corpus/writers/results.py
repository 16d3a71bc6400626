from lattice.corpus.writers import Result as Result
