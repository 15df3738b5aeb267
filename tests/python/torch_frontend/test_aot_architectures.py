"""A small member of each family of torchvision's classifiers, and of a range of Transformers' architectures."""

import shutil

import pytest
import torch
import torchvision
import transformers
from torch.export import Dim

from ahead import assert_like_eager, load

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("error:the artifact will refuse")]

# The side of the image, and the constructor's arguments.
CLASSIFIERS = {
    "alexnet": (64, {}),
    "convnext_tiny": (64, {}),
    "densenet121": (64, {}),
    "efficientnet_b0": (64, {}),
    "efficientnet_v2_s": (160, {}),  # with fewer pixels in its statistics, eager itself is 3% from float64
    "googlenet": (64, {"init_weights": False, "transform_input": True}),
    "inception_v3": (96, {"init_weights": False, "aux_logits": False}),
    "maxvit_t": (224, {}),
    "mnasnet0_5": (64, {}),
    "mobilenet_v2": (64, {}),
    "mobilenet_v3_small": (64, {}),
    "regnet_y_400mf": (64, {}),
    "resnet18": (64, {}),
    "resnext50_32x4d": (64, {}),
    "shufflenet_v2_x0_5": (64, {}),
    "squeezenet1_1": (64, {}),
    "swin_t": (64, {}),
    "swin_v2_t": (64, {}),
    "vgg11_bn": (32, {}),
    "vit_b_32": (64, {"image_size": 64}),
}


@pytest.fixture(autouse=True)
def _seed_and_clean_up(tmp_path):
    torch.manual_seed(0)
    yield
    shutil.rmtree(tmp_path)


def disturbed(module, inputs):
    """With no weight left at 0 or 1, and batch statistics that keep a signal alive through the layers."""
    with torch.no_grad():
        for parameter in module.parameters():
            if parameter.dim() == 1 or not parameter.any():
                parameter.add_(0.05 * torch.randn_like(parameter))
        module.eval()
        norms = [layer for layer in module.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
        for layer in norms:
            layer.train().momentum = 1.0
        if norms:
            module(**inputs)
    return module.eval()


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_torchvision(tmp_path, name):
    side, options = CLASSIFIERS[name]
    module = disturbed(torchvision.models.get_model(name, **options), {"x": torch.randn(4, 3, side, side)})
    with load(module, tmp_path, args=(torch.randn(2, 3, side, side),), dynamic_shapes=({0: Dim("batch")},)) as model:
        for batch in (1, 3):
            assert_like_eager(model, module, torch.randn(batch, 3, side, side), tolerance=1e-3)


def text(batch, length):
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[1:, length // 2 + 1 :] = 0
    return {"input_ids": torch.randint(3, 90, (batch, length)), "attention_mask": mask}


def translation(batch, length):
    return text(batch, length) | {"decoder_input_ids": torch.randint(3, 90, (batch, length))}


def image(batch, _):
    return {"pixel_values": torch.randn(batch, 3, 32, 32)}


def speech(batch, length):
    return {"input_features": torch.randn(batch, 8, 20), "decoder_input_ids": torch.randint(3, 90, (batch, length))}


COMMON = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
TOKENS = {"vocab_size": 99, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
TEXT = COMMON | TOKENS
GROUPED = TEXT | {"num_key_value_heads": 2, "head_dim": 8}
TWO_STACKS = TOKENS | {"d_model": 32, "decoder_start_token_id": 1}
for stack in ("encoder", "decoder"):
    TWO_STACKS |= {f"{stack}_layers": 1, f"{stack}_attention_heads": 4, f"{stack}_ffn_dim": 48}
IMAGE = COMMON | {"image_size": 32, "patch_size": 8}

ARCHITECTURES = {
    "AlbertForMaskedLM": (text, TEXT | {"embedding_size": 16}),
    "BartForConditionalGeneration": (translation, TWO_STACKS),
    "BertForSequenceClassification": (text, TEXT),
    "BloomForCausalLM": (text, TOKENS | {"hidden_size": 32, "n_layer": 2, "n_head": 4}),
    "CLIPTextModel": (text, TEXT),
    "ConvNextModel": (image, {"hidden_sizes": [8, 16], "depths": [1, 1], "num_stages": 2}),
    "DebertaV2Model": (text, TEXT | {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]}),
    "Dinov2Model": (image, IMAGE | {"image_size": 48}),
    "DistilBertForQuestionAnswering": (text, TOKENS | {"dim": 32, "n_layers": 2, "n_heads": 4, "hidden_dim": 48}),
    "GPTNeoXForCausalLM": (text, TEXT),
    "Gemma2ForCausalLM": (text, GROUPED | {"sliding_window": 4}),
    "LlamaForCausalLM": (text, GROUPED),
    "MPNetModel": (text, TEXT),
    "MistralForCausalLM": (text, GROUPED | {"sliding_window": 4}),
    "ModernBertModel": (text, TEXT | {"local_attention": 4, "cls_token_id": 1, "sep_token_id": 2}),
    "OPTForCausalLM": (text, TEXT | {"ffn_dim": 48, "word_embed_proj_dim": 32}),
    "Qwen3ForCausalLM": (text, GROUPED),
    "RobertaForTokenClassification": (text, TEXT),
    "SwinModel": (image, {"image_size": 32, "embed_dim": 8, "depths": [2, 1], "num_heads": [2, 2], "window_size": 4}),
    "T5ForConditionalGeneration": (translation, TOKENS | {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2}),
    "WhisperModel": (speech, TWO_STACKS | {"num_mel_bins": 8, "max_source_positions": 10}),
}


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_transformers(tmp_path, name):
    (inputs, sizes), kind = ARCHITECTURES[name], getattr(transformers, name)
    example, config = inputs(2, 9), kind.config_class(**sizes)
    config.use_cache = False
    module = disturbed(kind(config), example)
    batch, length = Dim("batch", max=8), Dim("length", max=64)
    shapes = {name: {0: batch} if x.is_floating_point() else {0: batch, 1: length} for name, x in example.items()}
    with load(module, tmp_path, kwargs=example, dynamic_shapes=shapes) as model:
        for sizes in (1, 1), (1, 6), (3, 23):
            assert_like_eager(model, module, **inputs(*sizes))
        other = disturbed(kind(config), example)
        other.save_pretrained(tmp_path / "saved")
        model.update(tmp_path / "saved")
        assert_like_eager(model, other, **example)
