def contents(folder):
    """Every file's bytes, by its path in the folder."""
    return {
        p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()
    }


def names(folder):
    return sorted(entry.name for entry in folder.iterdir())
