"""Ranks sentences by how near they are in meaning to the first, with a trained model from Hugging Face.

Needs `pip install huggingface_hub tokenizers`, and downloads 90 MB once.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import tare

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "How do I replace a model's weights without stopping the service?",
    "The soup needs a little more salt.",
    "New parameters can be swapped in while the server keeps running.",
    "Trains leave every hour.",
]


def tokenize(sentences: list[str]) -> dict[str, NDArray[np.int64]]:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()
    encodings = tokenizer.encode_batch(sentences)
    return {
        "input_ids": np.array([encoding.ids for encoding in encodings]),
        "attention_mask": np.array([encoding.attention_mask for encoding in encodings]),
        "token_type_ids": np.array([encoding.type_ids for encoding in encodings]),
    }


def pool(tokens: NDArray[np.float32], mask: NDArray[np.int64]) -> NDArray[Any]:
    """The mean of each sentence's tokens, at unit length."""
    sums = np.einsum("btd,bt->bd", tokens, mask.astype(np.float32))
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def main(sentences: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        artifact = tare.compile(hf_hub_download(REPOSITORY, "onnx/model.onnx"), Path(folder) / "minilm.so")
        with tare.load(artifact) as model:
            inputs = tokenize(sentences)
            embeddings = pool(model.run(inputs)["last_hidden_state"], inputs["attention_mask"])
    for similarity, sentence in sorted(zip(embeddings @ embeddings[0], sentences, strict=True), reverse=True):
        print(f"{similarity:5.2f}  {sentence}")


if __name__ == "__main__":
    main(sys.argv[1:] or SENTENCES)
