"""A trained model that somebody else exported."""

import numpy as np
from huggingface_hub import hf_hub_download

import exports
import peer
import sentence_embeddings
import tare
from sentence_embeddings import REPOSITORY, SENTENCES, pool, tokenize


def test_embeddings_are_those_of_onnx_runtime(tmp_path):
    source = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    session = peer.session(source, 2)
    with tare.load(tare.compile(source, tmp_path / "minilm.so")) as model:
        for sentences in (SENTENCES, [""], [" ".join(SENTENCES * 3), "Zürich 東京"]):
            inputs = tokenize(sentences)
            tokens, reference = model.run(inputs)["last_hidden_state"], session.run(None, inputs)[0]
            assert exports.relative_error(tokens, reference) <= 1e-4
            mask = inputs["attention_mask"]
            assert exports.relative_error(pool(tokens, mask), pool(reference, mask)) <= 1e-4
            np.testing.assert_allclose(np.linalg.norm(pool(tokens, mask), axis=1), 1, rtol=1e-5)


def test_the_example_finds_the_nearest_sentence(capsys):
    sentence_embeddings.main(SENTENCES)
    assert capsys.readouterr().out.splitlines()[1].endswith(SENTENCES[2])
