import json
import shutil

import pytest

import lattice

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def demo(fixtures, tmp_path_factory):
    """The fixtures as a dataset."""
    output = tmp_path_factory.mktemp("report") / "demo"
    return lattice.build(fixtures / "corpus", gaz=fixtures / "vectors.vec", output=output, jobs=1)


@pytest.fixture(scope="session")
def sharded(fixtures, tmp_path_factory):
    """The same, in many shards."""
    output = tmp_path_factory.mktemp("report") / "sharded"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lattice.dataset.writing.SHARD_CHARACTERS", 500)
        data = lattice.build(
            fixtures / "corpus", gaz=fixtures / "vectors.vec", output=output, jobs=1
        )
    assert len(data.shards("test")) == 3
    return data


@pytest.fixture
def word_list(tmp_path):
    def word_list(*words):
        path = tmp_path / "words.txt"
        path.write_text("".join(f"{word}\n" for word in words), "utf-8")
        return path

    return word_list


@pytest.fixture
def make_dataset(tmp_path, word_list):
    """Build from a list of words and, per split, a list of (text, [(start, end, label), ...])."""

    def make_dataset(words, *, train, dev=None, test=None, **options):
        for split, records in {"train": train, "dev": dev, "test": test}.items():
            if records is not None:
                lines = (json.dumps({"text": text, "label": spans}) for text, spans in records)
                options[split] = tmp_path / f"{split}.jsonl"
                options[split].write_text("\n".join(lines))
        options.setdefault("gaz", word_list(*words))
        return lattice.build(output=tmp_path / "data", jobs=1, **options)

    return make_dataset


@pytest.fixture(scope="session")
def browser():
    path = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if path is None:
        pytest.skip("there is no chromium on PATH")
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def browse(browser, tmp_path):
    """Open HTML from a file. The page must log no error, and ask for no other file."""
    page = browser.new_page(viewport={"width": 1100, "height": 800})
    path = tmp_path / "browsed.html"
    trouble = []
    page.on("pageerror", trouble.append)
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("request", lambda request: request.url != path.as_uri() and trouble.append(request.url))

    def browse(html):
        path.write_text(html, "utf-8-sig")
        page.goto(path.as_uri())
        return page

    yield browse
    page.close()
    assert not trouble
