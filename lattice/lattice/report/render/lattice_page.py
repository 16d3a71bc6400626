"""The page of `inspect --html`: the check's figures, then the lattices."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice, zip_longest

from lattice.dataset.dataset import Dataset
from lattice.dataset.selection import Located, Selection
from lattice.errors import spelled
from lattice.report.checks.checking import check
from lattice.report.checks.findings import COMMONEST, DictionaryFigures, Finding, Report
from lattice.report.languages import say
from lattice.report.render import charts
from lattice.report.render.html import asset, entity_bar, label_hues, picture, safe, word_bars
from lattice.report.render.page import Card, card_list, notice, page, panels, tiles

# What a page takes from one split unless a limit is given. A token costs about 60 bytes.
MAX_SAMPLES = 5_000
MAX_TOKENS = 250_000
_LEAST_ROWS = 6  # in a chart of the commonest
_SHARES = ("precision", "recall")


def lattice_page(selection: Selection) -> str:
    chosen: list[Located] = []
    notices = []
    for name, part in _parts(selection):
        taken, whole = _within_budget(part)
        chosen += taken
        if not whole:
            listed = say("Only the first {:,} of {} are listed.", len(taken), name)
            notices.append(
                notice(listed + say(" Choose others with --grep, or more with --limit."))
            )

    dataset = selection.source if isinstance(selection.source, Dataset) else None
    hues = _hues(selection, chosen)
    cards = [
        Card(
            each.sample.text,
            each.split or "",
            [entity.label for entity in each.sample.entities or ()],
            each.worded(say),
            _picture(each, hues),
        )
        for each in chosen
    ]
    choices = {name: getattr(selection, name) for name in ("split", "index", "grep", "limit")}
    narrowed = " ".join(f"--{name} {value}" for name, value in choices.items() if value is not None)
    return page(
        dataset.path.resolve().name if dataset else say("Lattices"),
        say("Listed: {}", narrowed)
        if narrowed
        else say("Characters, lexicon words and gold entities"),
        _figures(check(dataset), hues) if dataset else "",
        *notices,
        card_list(say("Samples"), cards, hues),
    )


def notebook_list(selection: Selection, most: int) -> str:
    chosen = list(islice(selection.located(), most + 1))
    hues = _hues(selection, chosen)
    parts = [f"<style>{asset('picture.css')}</style>"]
    for each in chosen[:most]:
        parts += [f"<p><small>{safe(each.caption)}</small></p>", _picture(each, hues)]
    if len(chosen) > most:
        parts.append(f"<p><small>The first {most}; choose others with grep or limit.</small></p>")
    return "".join(parts)


def _parts(selection: Selection) -> Iterator[tuple[str, Selection]]:
    """One part for each split, so that a large train leaves room for dev and test."""
    source = selection.source
    if not isinstance(source, Dataset) or selection.limit is not None:
        yield say("the samples"), selection
        return
    for split in selection.splits:
        size = sum(shard.samples for shard in source.shards(split))
        name = say("{:,} {} samples", size, split)
        yield (
            say("the {} samples found", split) if selection.grep else name,
            replace(selection, split=split),
        )


def _within_budget(selection: Selection) -> tuple[list[Located], bool]:
    """The samples that fit, and whether they are all."""
    taken: list[Located] = []
    tokens = 0
    for each in selection.located():
        if selection.limit is None and (len(taken) >= MAX_SAMPLES or tokens >= MAX_TOKENS):
            return taken, False
        taken.append(each)
        tokens += len(each.sample.text) + len(each.sample.words)
    return taken, True


def _hues(selection: Selection, chosen: list[Located]) -> dict[str, int]:
    labels = {entity.label for each in chosen for entity in each.sample.entities or ()}
    if isinstance(source := selection.source, Dataset):
        labels.update(*map(source.entity_types, source.splits))
    return label_hues(labels)


def _picture(located: Located, hues: Mapping[str, int]) -> str:
    text, words = located.sample.text, located.sample.words
    entities = [entity_bar(text, entity, hues) for entity in located.sample.entities or ()]
    return picture(text, entities, word_bars(text, words, entities))


def _figures(report: Report, hues: Mapping[str, int]) -> str:
    splits = report.splits.values()
    totals = {say("{} samples", name): f"{s.samples:,}" for name, s in report.splits.items()}
    if report.splits:
        totals[say("characters")] = f"{sum(split.characters for split in splits):,}"
        totals[say("matched words")] = f"{sum(split.words for split in splits):,}"
        totals[say("gold entities")] = f"{sum(split.entities for split in splits):,}"
    coverage = [
        charts.Meter(
            name, row.coverage, [f"{row.coverage:.0%}", say("of {:,}", row.total)], hues[name]
        )
        for name, row in report.labels.items()
    ]
    rows = max(_LEAST_ROWS, min(len(coverage), COMMONEST))
    missed = [(found, name) for name, row in report.labels.items() for found in row.missed]
    missed = sorted(missed, key=lambda pair: -pair[0].count)[:rows]
    crossing = [(found.text, found.count) for found in report.crossing_words[:rows]]
    figures = {
        say("Entities that are a lexicon word"): charts.meters(coverage),
        say("Most common entities that it lacks"): charts.counts(
            [(found.text, found.count) for found, _ in missed], [hues[name] for _, name in missed]
        ),
        say("Words that cross a boundary"): charts.counts(crossing),
        say("Samples by lattice length"): _lengths(report),
    }
    dictionaries = "".join(_dictionary(each, hues) for each in report.dictionaries)
    return tiles(totals) + panels(figures) + dictionaries + _findings(report)


def _dictionary(dictionary: DictionaryFigures, hues: Mapping[str, int]) -> str:
    split = dictionary.fairest_split
    scores = dictionary.splits[split]
    own = [(name, row) for name, row in scores["labels"].items() if name in dictionary.labels]
    rows = [
        charts.Meter(name, row["precision"], [f"{row[key]:.0%}" for key in _SHARES], hues.get(name))
        for name, row in (*own, (say("all"), scores))
    ]
    worst = dictionary.worst_terms[: max(_LEAST_ROWS, len(rows))]
    most = max((term.wrong for term in worst), default=1)
    terms = [
        charts.Meter(t.text, t.wrong / most, [f"{t.wrong:,}", f"{t.right:,}"], hues[t.label])
        for t in worst
    ]
    scored = say("{} as a tagger, on {}", dictionary.name, split)
    bodies = {scored: charts.meters(rows, [say("precision"), say("recall")])}
    bodies[say("Its worst terms, test left out")] = charts.meters(
        terms, [say("wrong"), say("right")]
    )
    return panels(bodies)


def _lengths(report: Report) -> str:
    per_split = (split.token_histogram for split in report.splits.values())
    samples = [sum(column) for column in zip_longest(*per_split, fillvalue=0)]
    step = max(1, -(-len(samples) // 32))
    heights = [sum(samples[i : i + step]) for i in range(0, len(samples), step)]
    return charts.histogram(heights, step, say("tokens"))


def _findings(report: Report) -> str:
    """What passed is folded away, so that the lattices are on the first screen."""
    passed = [_finding(finding) for finding in report.checks if finding.status == "pass"]
    shown = [_finding(finding) for finding in report.checks if finding.status != "pass"]
    summary = _badge("pass") + say("{} of {} checks", len(passed), len(report.checks))
    shown.append(f'<details class="passed"><summary>{summary}</summary>{"".join(passed)}</details>')
    return f'<section class="panel findings">{"".join(shown)}</section>'


def _badge(status: str) -> str:
    return f'<b class="{status}">{say(status)}</b>'


def _finding(finding: Finding) -> str:
    message = spelled(finding.message, lambda name, _: f"--{name.replace('_', '-')}")
    line = _badge(finding.status) + safe(message)
    if not finding.examples:
        return f'<div class="finding">{line}</div>'
    examples = "".join(f'<li lang="zh">{safe(str(example))}</li>' for example in finding.examples)
    return f'<details class="finding"><summary>{line}</summary><ul>{examples}</ul></details>'
