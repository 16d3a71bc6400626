"""The component, in real spaCy pipelines."""

import pickle
import shutil
import sys
import tomllib
from importlib.metadata import EntryPoint

import pytest

import lattice_train
from lattice import LatticeError
from lattice.tagging.predictions import PredictedEntity, Prediction

TEXT = "😀 李白  曾任北方工业大学教授"


@pytest.fixture(scope="module", autouse=True)
def spacy(fixtures):
    """Imported late, since it is slow, and with our entry point as pyproject.toml has it now."""
    project = tomllib.loads((fixtures.parent / "pyproject.toml").read_text("utf-8"))["project"]
    EntryPoint("", project["entry-points"]["spacy_factories"]["flat_lattice"], "").load()
    return sys.modules["spacy"]


@pytest.fixture
def pipeline(spacy, fixtures):
    def pipeline(model=fixtures / "dictionary.csv", **config):
        nlp = spacy.blank("zh")
        nlp.add_pipe("flat_lattice", config={"model": str(model), **config})
        return nlp

    return pipeline


def found(spans):
    return [(span.text, span.label_) for span in spans]


def test_a_trained_model_gives_the_taggers_entities(spacy, pipeline, fixtures):
    model = fixtures.parent / "tests/stored/v1/flat"
    entities = lattice_train.Tagger.load(model)(TEXT).entities
    doc = pipeline(model)(TEXT)
    (doc,) = spacy.tokens.DocBin(docs=[doc]).get_docs(doc.vocab)
    assert found(doc.ents) == found(doc.spans["lattice"]) == [(e.text, e.label) for e in entities]
    assert [*doc.spans["lattice"].attrs["scores"]] == [e.score for e in entities] != []


def test_ents_are_the_outermost_and_then_the_surest(pipeline):
    text, nlp = "北京大学 在北京", pipeline()
    rows = [
        (0, 2, "LOC", 1),
        (0, 4, "LOC", 0.6),
        (0, 4, "ORG", 0.9),
        (4, 5, "X", 1),
        (6, 8, "LOC", 1),
    ]
    entities = tuple(PredictedEntity(a, b, label, text[a:b], p) for a, b, label, p in rows)
    nlp.get_pipe("flat_lattice")._tagger = lambda text: Prediction(text, entities)
    doc = nlp(text)
    assert [span.label_ for span in doc.spans["lattice"]] == ["LOC", "LOC", "ORG", "LOC"]
    assert found(doc.ents) == [("北京大学", "ORG"), ("北京", "LOC")]


def segmented(spacy, nlp):
    words, deps = ["北京市长", "见", "李白杜甫们"], ["nsubj", "ROOT", "dobj"]
    return nlp(spacy.tokens.Doc(nlp.vocab, words, [False] * 3, heads=[1, 1, 1], deps=deps))


def test_an_edge_inside_a_token_never_gives_a_wider_span(spacy, pipeline, caplog):
    doc = segmented(spacy, pipeline())
    assert len(doc) == 3
    assert found(doc.ents) == found(doc.spans["lattice"]) == []
    assert doc.spans["lattice"].attrs["unaligned"] == [[0, 2, "LOC"], [5, 7, "PER"], [7, 9, "PER"]]
    assert "split_tokens" in caplog.text


def test_or_it_splits_the_token(spacy, pipeline):
    doc = segmented(spacy, pipeline(split_tokens=True))
    assert found(doc.ents) == [("北京", "LOC"), ("李白", "PER"), ("杜甫", "PER")]
    heads = {"北京": "见", "市长": "北京", "见": "见", "李白": "见", "杜甫": "李白", "们": "李白"}
    assert {token.text: token.head.text for token in doc} == heads
    nlp = pipeline(split_tokens=True)
    doc = nlp(
        spacy.tokens.Doc(nlp.vocab, ["北京人", "来"], tags=["NN", "VV"], sent_starts=[True, True])
    )
    assert [token.tag_ for token in doc] == ["NN", "NN", "VV"]
    assert [sentence.text for sentence in doc.sents] == ["北京人", "来"]


def test_the_entities_that_are_there_stay(pipeline):
    nlp = pipeline()
    ruler = nlp.add_pipe("entity_ruler", first=True)
    ruler.add_patterns([{"label": "DISH", "pattern": "北京烤鸭", "id": "d1"}])
    doc = ruler(nlp.make_doc("李白吃北京烤鸭，杜甫没吃"))
    doc.set_ents([], blocked=[doc[8:9]], default="unmodified")
    doc = nlp(doc, disable=["entity_ruler"])
    assert found(doc.ents) == [("李白", "PER"), ("北京烤鸭", "DISH")]
    assert doc.ents[1].id_ == "d1"
    assert [span.text for span in doc.spans["lattice"]] == ["李白", "北京", "杜甫"]


def test_splitting_tokens_leaves_earlier_spans_their_text(spacy, pipeline):
    nlp = pipeline(split_tokens=True)
    doc = spacy.tokens.Doc(nlp.vocab, ["北京市长", "发表", "讲话", "谈李白诗"], [False] * 4)
    doc.spans["ruler"] = [doc.char_span(6, 8, "EVENT", span_id="e1"), doc[0:2]]
    doc.ents = [doc.char_span(8, 12, "TOPIC")]
    doc = nlp(doc)
    assert found(doc.spans["ruler"]) == [("讲话", "EVENT"), ("北京市长发表", "")]
    assert doc.spans["ruler"][0].id_ == "e1"
    assert found(doc.ents) == [("北京", "LOC"), ("谈李白诗", "TOPIC")]


def test_it_has_labels_and_is_scored(spacy, pipeline):
    nlp = pipeline(labels="PER=人名,LOC")
    assert sorted(nlp.pipe_labels["flat_lattice"]) == ["LOC", "人名"]
    gold = {"entities": [(0, 2, "人名"), (3, 5, "LOC"), (6, 8, "LOC")]}
    example = spacy.training.Example.from_dict(nlp.make_doc("李白从北京到某地"), gold)
    scores = nlp.evaluate([example])
    assert (scores["ents_p"], scores["ents_f"]) == (1, pytest.approx(0.8))


def test_an_entity_carries_its_entry(spacy, pipeline, tmp_path):
    (schools := tmp_path / "schools.csv").write_text("name,id\n北方工业大学校区,007\n", "utf-8")
    pipeline(link=str(schools)).to_disk(tmp_path / "saved")
    schools.unlink()
    doc = spacy.load(tmp_path / "saved")("李白在北方工业大学")
    assert [(span.kb_id_, span.id_) for span in doc.ents] == [("", ""), ("007", "007")]
    attrs = doc.spans["lattice"].attrs
    assert attrs["names"] == [None, "北方工业大学校区"]
    assert 0 < attrs["link_scores"][1] < 1


def test_pipe_tags_a_batch_at_a_time(pipeline, held):
    nlp, texts = pipeline(), [TEXT, "", " ", "北京", "没有"]
    alone = [found(nlp(text).ents) for text in texts]
    nlp.get_pipe("flat_lattice")._tagger = held
    assert [found(doc.ents) for doc in nlp.pipe(texts, batch_size=3)] == alone
    assert held.batches == [texts[:3], texts[3:]]


def test_a_saved_or_pickled_pipeline_needs_no_other_file(spacy, pipeline, fixtures, tmp_path):
    model = shutil.copytree(fixtures.parent / "tests/stored/v1/flat", tmp_path / "own/model")
    (always := tmp_path / "own/terms.csv").write_text("曾任,VERB", "utf-8")
    nlp = pipeline(model, always=str(always))
    expected = found(nlp(TEXT).ents)
    assert ("曾任", "VERB") in expected
    nlp.to_disk(tmp_path / "saved")
    with pytest.raises(LatticeError, match="inside its own model"):
        nlp.to_disk(model / "saved")
    shutil.rmtree(tmp_path / "own")
    spacy.load(tmp_path / "saved").to_disk(tmp_path / "saved")
    loaded = spacy.load((tmp_path / "saved").rename(tmp_path / "moved"))
    assert found(loaded(TEXT).ents) == expected
    assert found(pickle.loads(pickle.dumps(loaded))(TEXT).ents) == expected
    with pytest.raises(LatticeError, match="does not hold this model"):
        spacy.load(tmp_path / "moved", config={"components.flat_lattice.model": "other"})


def test_a_wrong_path_is_named(pipeline, tmp_path):
    nlp = pipeline("no-model")
    for use in (lambda: nlp(TEXT), lambda: nlp.to_disk(tmp_path)):
        with pytest.raises(LatticeError, match="no-model: no such folder or file"):
            use()
