"""Score a model or a dictionary on labelled documents."""

from pathlib import Path
from typing import Any

from lattice.corpus.options import ReadOptions
from lattice.dataset.dataset import Dataset
from lattice.errors import Hint, LatticeError
from lattice.io.files import StrPath
from lattice.report.languages import check_language, speaking
from lattice.tagging.evaluation import Case, evaluate_tagger
from lattice.tagging.manifest import read_metrics
from lattice_train.tagger import Tagger


def evaluate(
    model: StrPath,
    data: StrPath | Dataset,
    *,
    split: str | None = None,
    html: StrPath | None = None,
    language: str = "en",
    device: str = "auto",
    format: str | None = None,
    encoding: str | None = None,
    scheme: str | None = None,
    offsets: str | None = None,
    text_column: str | None = None,
    **loading: Any,
) -> dict[str, Any]:
    """Strict entity scores of a model or a dictionary, on a dataset's split or a corpus file.

    The text is matched afresh with the model's own lexicon. `html` names a page to write, which
    shows the scores, the learning curve and every mistake, in the `language` "en" or "zh".
    `loading` are the other options of `Tagger.load`, such as `gaz`, `always` and `never`.
    """
    check_language(language)
    if language != "en" and not html:
        cause = Hint(
            "{language} is the language of a page, so it needs {html}", language=..., html=...
        )
        raise LatticeError(cause, "Name the page's file, or leave the language out.")
    options = ReadOptions(
        format=format, encoding=encoding, scheme=scheme, offsets=offsets, text_column=text_column
    )
    tagger = Tagger.load(model, device=device, **loading)
    cases: list[Case] = []
    scores = evaluate_tagger(tagger, data, split, options, cases if html else None)
    if html:
        from lattice.report.render.evaluation_page import evaluation_page
        from lattice.report.render.page import write_page

        with speaking(language):
            page = evaluation_page(scores, read_metrics(Path(model)), cases, tagger.lexicon)
        write_page(Path(html), page)
    return scores
