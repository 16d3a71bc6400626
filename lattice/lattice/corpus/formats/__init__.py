"""One module a format, listed in `options.FORMATS`.

Each defines `detect(file, forced)`, which returns the file's `Layout`, or None if the file is of
another format and `forced` is false.
"""
