"""A trained model that somebody else exported."""

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from onnxruntime.transformers.float16 import convert_float_to_float16

import exports
import peer
import sentence_embeddings
import tare
from sentence_embeddings import REPOSITORY, SENTENCES, pool, tokenize

BATCHES = SENTENCES, [""], [" ".join(SENTENCES * 3), "Zürich 東京"]


def test_embeddings_are_those_of_onnx_runtime(tmp_path):
    source = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    session = peer.session(source, 2)
    with tare.load(tare.compile(source, tmp_path / "minilm.so")) as model:
        for sentences in BATCHES:
            inputs = tokenize(sentences)
            tokens, reference = model.run(inputs)["last_hidden_state"], session.run(None, inputs)[0]
            assert exports.relative_error(tokens, reference) <= 1e-4
            mask = inputs["attention_mask"]
            assert exports.relative_error(pool(tokens, mask), pool(reference, mask)) <= 1e-4
            np.testing.assert_allclose(np.linalg.norm(pool(tokens, mask), axis=1), 1, rtol=1e-5)


def check_a_small_form(source, folder, megabytes, tolerance):
    session = peer.session(source, 2)
    with tare.load(tare.compile(source, folder / "minilm.so")) as model:
        assert (folder / "minilm.safetensors").stat().st_size < model.memory().weights < megabytes * 1e6
        assert model.forecast(batch_size=1, sequence_length=16).workspace < 500_000  # no matrix is widened whole
        for sentences in BATCHES:
            inputs = tokenize(sentences)
            tokens, reference = model.run(inputs)["last_hidden_state"], session.run(None, inputs)[0]
            assert exports.relative_error(tokens, reference) <= tolerance


def test_the_quantised_file(tmp_path):
    """One activation that rounds to the other side of a tie moves the result by about one step of 1 / 255."""
    check_a_small_form(hf_hub_download(REPOSITORY, "onnx/model_quantized.onnx"), tmp_path, 23, 5 / 255)


@pytest.mark.long
def test_the_model_in_half_precision(tmp_path):
    full = onnx.load(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    onnx.save(convert_float_to_float16(full, keep_io_types=True), tmp_path / "half.onnx")
    check_a_small_form(tmp_path / "half.onnx", tmp_path, 46, 2 * np.finfo(np.float16).eps)


def test_the_example_finds_the_nearest_sentence(capsys):
    sentence_embeddings.main(SENTENCES)
    assert capsys.readouterr().out.splitlines()[1].endswith(SENTENCES[2])
