"""What a tagger is opened with: a model's path, the user's lists, and what an export builds in."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lattice.errors import LatticeError, no_effect
from lattice.io.files import StrPath, write_text
from lattice.lexicon.matching.folding import Folding
from lattice.lexicon.sources import Paths, for_each, paths_of
from lattice.tagging.dictionary import Terms
from lattice.tagging.labels import Labels, Renaming, Selection, Threshold
from lattice.tagging.manifest import EXPORTED, MODEL, ExportRecord, is_exported
from lattice.tagging.rules import Rules

if TYPE_CHECKING:
    from lattice.tagging.linking import Linker

log = logging.getLogger(__name__)

GENERAL = Path(__file__).parent.parent / "general"  # the starter model
_LISTS = ("always", "never", "link")  # an export holds each as NAME.csv
PATH_OPTIONS = ("gaz", "exclude", *_LISTS)  # the keywords of `Tagger.load` that name files
_BUILT_IN = "options.json"
_BUILT_IN_FORM = {"gaz_format": "table", "gaz_encoding": "utf-8"}
_FILE_OPTIONS = ("gaz_format", "gaz_encoding", "skip_bad_rows")
_ANY_FORM = {"fold_width": True, "fold_traditional": True}  # rules match as a model reads its text
_RULE_FOLDING = {"lowercase", "fold_digits"}


def model_path(model: StrPath) -> Path:
    """The path itself, or the starter model's for `general`, unless a file has that name."""
    path = Path(model)
    return GENERAL if path == Path("general") and not path.exists() else path


def is_dictionary(path: Path) -> bool:
    """Whether it is a dictionary's file, and not a model's folder. Anything else is refused."""
    if not path.exists():
        hint = (
            "Give a folder made by `lattice train` or `lattice export`, a dictionary such as "
            "terms.csv, or `general` for the starter model."
        )
        raise LatticeError("no such folder or file", hint, path)
    if path.is_dir():
        (EXPORTED if is_exported(path) else MODEL).read(path)
        return False
    for kind in (MODEL, EXPORTED):
        is_part = path.name in {kind.record, *kind.entries} and path.suffix != ".csv"
        if is_part and kind.holds(path.parent):
            raise LatticeError("only one file of a model", "Give the folder that holds it.", path)
    return True


def files_read(options: Mapping[str, Any]) -> list[Path]:
    """The lists that these keywords of `Tagger.load` name."""
    return [path for name in PATH_OPTIONS for path in paths_of(options.get(name) or ())]


class Files(NamedTuple):
    paths: list[Path]
    reading: dict[str, Any]  # the options of `Lexicon.open` that concern them


@dataclass(frozen=True)
class TaggerOptions:
    """The keywords of `Tagger.load` and `export`, sorted by the files that they are for."""

    words: Files  # a model's new words, or all the files of a dictionary
    always: Files
    never: Files
    link: Files
    threshold: Threshold = None
    labels: Selection = None
    inside_words: bool = False
    # What an export was made with, by the labels' own names. The options above apply after it.
    built_in_thresholds: dict[str, float] = field(default_factory=dict)
    built_in_names: Renaming = field(default_factory=dict)
    # always.csv joins several files. These runs of its entries, each [first, stop), came from those
    # with no ids or aliases, and so give no `name`.
    built_in_unnamed: list[list[int]] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        dictionary: Path | None = None,
        *,
        gaz: Paths = (),
        always: Paths = (),
        never: Paths = (),
        link: Paths | None = None,
        threshold: Threshold = None,
        labels: Selection = None,
        inside_words: bool = False,
        **reading: Any,
    ) -> "TaggerOptions":
        if unknown := reading.keys() - {"max_words", "exclude", *_FILE_OPTIONS, *Folding().options}:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        paths = [*filter(None, [dictionary]), *paths_of(gaz)], always, never, link or ()
        words, *lists = (Files(paths_of(each), {}) for each in paths)
        for name, value in reading.items():
            if value or name == "max_words":
                _assign(name, value, words, lists, bool(dictionary))
        return cls(words, lists[0], lists[1], lists[2], threshold, labels, inside_words)

    def with_built_in(self, folder: Path) -> "TaggerOptions":
        """These options on top of an exported model's own. Its lists come after the user's."""
        record = ExportRecord.read(folder)
        stored = json.loads((folder / _BUILT_IN).read_bytes()) if _BUILT_IN in record.sha256 else {}
        changes: dict[str, Any] = {}
        for name in _LISTS:
            if f"{name}.csv" in record.sha256:
                paths, reading = getattr(self, name)
                folding = stored.get("folding", record.rule_folding) if name != "link" else ()
                reading = reading | dict.fromkeys(folding, True)
                for option, own in _BUILT_IN_FORM.items():
                    reading[option] = [*for_each(paths, reading.get(option), option), own]
                changes[name] = Files([*paths, folder / f"{name}.csv"], reading)
        return replace(
            self,
            inside_words=self.inside_words or stored.get("inside_words", False),
            built_in_thresholds=stored.get("thresholds", {}),
            built_in_names=stored.get("names", {}),
            built_in_unnamed=stored.get("unnamed", []),
            **changes,
        )

    def save(self, folder: Path, own_labels: Sequence[str]) -> None:
        """Build these options into an export's folder. Wrong ones are refused first."""
        labels = Labels(own_labels, self.labels, {})
        rules, linker = self.open_rules(labels), self.open_linker()
        always, never = (rules.always, rules.never) if rules else (None, None)
        names = labels.renaming()
        stored = {
            "thresholds": labels.thresholds(self.threshold),
            "names": names if labels.selects else {},
            "folding": sorted({*self.always.reading, *self.never.reading} & _RULE_FOLDING),
            "inside_words": self.inside_words,
        }
        if always and always.named.any():
            edges = np.flatnonzero(np.diff(always.named, prepend=True, append=True))
            stored["unnamed"] = edges.reshape(-1, 2).tolist()
        if any(stored.values()):
            write_text(folder / _BUILT_IN, json.dumps(stored, ensure_ascii=False, indent=2) + "\n")
        for name, each in zip(_LISTS, (always, never, linker), strict=True):
            if each:
                each.lexicon.entries.write_csv(folder / f"{name}.csv")

    def open_rules(self, labels: Labels) -> Rules | None:
        """The labels that only `always` has are added to `labels`."""
        always, never = (
            Terms(paths, self.inside_words, **reading | _ANY_FORM) if paths else None
            for paths, reading in (self.always, self.never)
        )
        if always:
            own = always.named[always.lexicon.entries.source.searchsorted(len(always.paths) - 1) :]
            for first, stop in self.built_in_unnamed:
                own[first:stop] = False
        return Rules(always, never, labels) if always or never else None

    def open_linker(self) -> "Linker | None":
        if not self.link.paths:
            return None
        from lattice.tagging.linking import Linker  # scipy is slow to load

        return Linker.load(self.link.paths, **self.link.reading)


def _assign(name: str, value: Any, words: Files, lists: list[Files], is_dictionary: bool) -> None:
    """Give a reading option to the files that it is for. A rule's file is never cut short."""
    takers = [files for files in (words, *lists) if files.paths]
    if name in Folding().options:
        takers = [files for files in lists[:2] if files.paths]  # the linker has its own folding
        if is_dictionary:
            takers.append(words)
        elif not takers or name in _ANY_FORM:
            log.warning(no_effect(name, "on a model, which folds words as its dataset did"))
    elif name not in _FILE_OPTIONS or not takers:
        takers = [words]  # a model warns of the options that need a file
    elif name != "skip_bad_rows":  # one value for all the files, or one for each
        values = iter(for_each([path for files in takers for path in files.paths], value, name))
        for files in takers:
            files.reading[name] = [next(values) for _ in files.paths]
        return
    for files in takers:
        files.reading[name] = value
