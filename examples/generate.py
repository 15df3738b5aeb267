"""Continues a text with distilgpt2 and a key-value cache. One artifact reads the prompt and then each new token.

Needs `pip install torch "transformers>=5.27"`, and downloads 350 MB once.
"""

import sys
import tempfile
from pathlib import Path

import torch
from torch import Tensor
from torch.export import Dim
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache, PreTrainedModel

import tare

REPOSITORY = "distilbert/distilgpt2"
PROMPT = "The best way to serve a neural network is"

Cache = list[tuple[Tensor, Tensor]]  # each layer's keys and values: [batch, heads, tokens so far, head size]


class Step(torch.nn.Module):
    """An artifact has no state, so the cache goes in as tensors, and comes out longer."""

    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Tensor, cache: Cache) -> tuple[Tensor, Cache]:
        output = self.model(input_ids=tokens, cache=DynamicCache(cache), use_cache=True, logits_to_keep=1)
        return output.logits[:, -1], [(layer.keys, layer.values) for layer in output.cache.layers]


def empty_cache(model: PreTrainedModel) -> Cache:
    config = model.config
    nothing = torch.zeros(1, config.n_head, 0, config.n_embd // config.n_head)
    return [(nothing, nothing)] * config.n_layer


def compile_step(model: PreTrainedModel, path: Path) -> Path:
    cache, past = empty_cache(model), {2: Dim("past", max=model.config.n_positions)}
    shapes = {"tokens": {1: Dim("length", min=1, max=model.config.n_positions)}, "cache": [(past, past)] * len(cache)}
    return tare.compile(Step(model).eval(), path, args=(torch.tensor([[1, 2, 3]]), cache), dynamic_shapes=shapes)


def generate(step: tare.Model, cache: Cache, prompt: list[int], count: int, end: int) -> list[int]:
    """The likeliest token at each step, until there are `count` or one is `end`."""
    generated: list[int] = []
    while len(generated) < count and generated[-1:] != [end]:
        logits, cache = step(torch.tensor([generated[-1:] or prompt]), cache)
        generated.append(int(logits.argmax()))
    return generated


def main(prompt: str) -> None:
    tokenizer, model = AutoTokenizer.from_pretrained(REPOSITORY), AutoModelForCausalLM.from_pretrained(REPOSITORY)
    with tempfile.TemporaryDirectory() as folder, tare.load(compile_step(model, Path(folder) / "step.so")) as step:
        tokens = generate(step, empty_cache(model), tokenizer.encode(prompt), 40, tokenizer.eos_token_id)
    print(prompt + tokenizer.decode(tokens))


if __name__ == "__main__":
    main(" ".join(sys.argv[1:]) or PROMPT)
