"""The manual's commands run, its links lead somewhere, and it names every option."""

import re
import shlex
from pathlib import Path

import pytest

from lattice_cli.main import COMMANDS, cli
from lattice_train.models import MODELS

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.M | re.S)
# What stands in for the files that the READMEs ask their reader to bring.
USERS_FILES = {"sogou.vec": "fixtures/vectors.vec", "corpus": "fixtures/corpus"}


def blocks(page):
    return BLOCK.findall(page.read_text("utf-8"))


def commands(page):
    lines = (line for kind, code in blocks(page) if kind == "sh" for line in code.splitlines())
    return [shlex.split(line, comments=True) for line in lines]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p) and "zh-CN" not in p.name], ids=lambda p: p.name
)
def test_the_examples_run(page, run, tmp_path, monkeypatch):
    """Each exits 0. `make`, `pip` and the benchmarks are left to CI and to `make bench`."""
    monkeypatch.chdir(tmp_path)
    for name, target in {"fixtures": "fixtures", **USERS_FILES}.items():
        Path(name).symlink_to(ROOT / target)
    names = {}
    monkeypatch.setitem(MODELS, "convolution", None)  # so that the page's own is removed again
    for kind, code in blocks(page):
        if kind == "python":
            exec(code, names)
            continue
        for line in code.splitlines():
            words, stdin = shlex.split(line, comments=True), None
            if words[:1] == ["echo"]:
                pipe = words.index("|")
                stdin, words = " ".join(words[1:pipe]) + "\n", words[pipe + 1 :]
            if words[:2] == ["lattice", "train"] and "--epochs" not in line:
                words.append("--epochs=1")
            if words[:1] == ["lattice"]:
                run(*words[1:], stdin=stdin)
            else:
                assert words[0] in ("make", "pip", "python", "export"), line


@pytest.mark.parametrize("name", ["README", "docs/guide"])
def test_both_languages_give_the_same_commands(name):
    assert commands(ROOT / f"{name}.md") == commands(ROOT / f"{name}.zh-CN.md") != []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]+`", "", page.read_text("utf-8"))  # code may look like a link
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("name", COMMANDS)
def test_the_manual_names_every_option(name):
    manual = set(re.findall(r"--?[\w-]+", "".join(page.read_text("utf-8") for page in PAGES)))
    options = (each for each in cli.get_command(None, name).params if each.opts[0][0] == "-")
    assert [each.opts for each in options if manual.isdisjoint(each.opts)] == []
