"""The benchmark modules, and trained models with their own checkpoint files."""

import shutil

import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download
from torch.export import Dim

import generate
import tare
import workloads
from ahead import Lambda, assert_like_eager, load


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)  # pytest would keep the weights of its last three runs


@pytest.mark.parametrize("name", ["ranker", *map(long, ["minilm", "bert", "gpt2", "resnet50", "mobilenet"])])
def test_benchmark_modules(folder, name):
    workload, tolerance = workloads.build(name), 1e-3 if name in ("resnet50", "mobilenet") else 1e-4
    with load(workload.module, folder, kwargs=workload.example, dynamic_shapes=workload.dynamic_shapes) as model:
        for inputs in workload.cases.values():
            assert_like_eager(model, workload.module, *inputs.values(), tolerance=tolerance)
        other = workloads.build(name, seed=1).module
        model.update(other.state_dict())
        for inputs in workload.example, next(iter(workload.cases.values())):
            assert_like_eager(model, other, **inputs, tolerance=tolerance)


def text(batch, length):
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[1:, length // 2 + 1 :] = 0
    return {"input_ids": torch.randint(1000, 20000, (batch, length)), "attention_mask": mask}


def image(batch, _):
    return {"pixel_values": torch.randn(batch, 3, 224, 224)}


@pytest.mark.parametrize(
    ("repository", "kind", "inputs", "tolerance"),
    [
        ("sentence-transformers/all-MiniLM-L6-v2", "AutoModel", text, 1e-4),
        long("distilbert/distilgpt2", "AutoModelForCausalLM", text, 1e-4),
        long("distilbert/distilgpt2", "AutoModel", text, 1e-4),
        long("google/vit-base-patch16-224", "AutoModelForImageClassification", image, 1e-4),
        long("microsoft/resnet-50", "AutoModelForImageClassification", image, 1e-3),
    ],
)
def test_an_untrained_module_loads_the_published_checkpoint(folder, repository, kind, inputs, tolerance):
    trained = getattr(transformers, kind).from_pretrained(repository)
    trained.config.use_cache = False
    untrained = getattr(transformers, kind).from_config(trained.config).eval()
    dims = {0: Dim("batch", max=64)} | ({1: Dim("length", max=512)} if inputs is text else {})
    example = inputs(2, 9)
    path = tare.compile(untrained, folder / "model.so", kwargs=example, dynamic_shapes=dict.fromkeys(example, dims))
    with tare.load(path, weights=hf_hub_download(repository, "model.safetensors")) as model:
        for batch, length in (1, 1), (1, 17), (3, 40):
            assert_like_eager(model, trained, **inputs(batch, length), tolerance=tolerance)


def test_a_wrapped_model_takes_what_save_pretrained_writes(folder):
    """ViT's checkpoints have other names than its modules, and a classifier's have a prefix."""
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8, "image_size": 8, "patch_size": 4}
    config, x = transformers.ViTConfig(num_hidden_layers=1, **sizes), torch.randn(1, 3, 8, 8)

    def wrapped(vit):
        return Lambda(lambda self, x: self.encoder(x), encoder=vit).eval()

    with load(wrapped(transformers.ViTModel(config, add_pooling_layer=False)), folder, args=(x,)) as model:
        config.num_labels = 0
        classifier = transformers.ViTForImageClassification(config)
        classifier.save_pretrained(folder / "saved")
        model.update(folder / "saved")
        assert_like_eager(model, wrapped(classifier.vit), x)


@pytest.mark.parametrize("trained", [False, long(True)])
def test_generation_with_a_cache_is_that_of_transformers(folder, trained):
    if trained:
        module = transformers.AutoModelForCausalLM.from_pretrained(generate.REPOSITORY)
        tokenizer = transformers.AutoTokenizer.from_pretrained(generate.REPOSITORY)
        prompts = [tokenizer.encode(prompt) for prompt in (generate.PROMPT, "Once", "In 1969, the crew of " * 9)]
    else:
        torch.manual_seed(0)
        sizes = {"n_layer": 2, "n_head": 2, "n_embd": 16, "vocab_size": 99, "bos_token_id": 0, "eos_token_id": 0}
        module = transformers.GPT2LMHeadModel(transformers.GPT2Config(initializer_range=0.5, **sizes)).eval()
        prompts = [[7], [3, 1, 4, 1, 5]]
    with tare.load(generate.compile_step(module, folder / "step.so")) as step:
        if trained:
            step.update(hf_hub_download(generate.REPOSITORY, "model.safetensors"))
        for prompt in prompts:
            expected = module.generate(torch.tensor([prompt]), max_new_tokens=40, do_sample=False)[0].tolist()
            tokens = generate.generate(step, generate.empty_cache(module), prompt, 40, module.config.eos_token_id)
            assert prompt + tokens == expected
            assert len(set(tokens)) > 3
