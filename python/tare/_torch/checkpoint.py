"""The names under which a checkpoint may give a module's weights."""

import re
import sys
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import torch


def identity(tensor: torch.Tensor) -> Hashable:
    """Equal for tied weights, which a state_dict has as different objects."""
    if tensor.numel() == 0:
        return id(tensor)
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _pretrained_models(module: torch.nn.Module | None, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The outermost models of Transformers in `module`, each with the prefix of its weights."""
    modeling = sys.modules.get("transformers.modeling_utils")
    if module is None or modeling is None:
        return
    if isinstance(module, modeling.PreTrainedModel):
        yield prefix, module
        return
    for name, child in module.named_children():
        yield from _pretrained_models(child, f"{prefix}{name}.")


def _names_on_the_hub(model: Any, names: list[str]) -> dict[str, set[str]]:
    """For each weight, the names that from_pretrained would load it from without changing its values."""
    found = {name: {name} for name in names}
    try:
        from transformers.conversion_mapping import get_model_conversion_mapping
        from transformers.core_model_loading import WeightRenaming, rename_source_key
    except ImportError:  # before version 5, a checkpoint has the module's own names
        pass
    else:
        for legacy in (False, True):
            rules = get_model_conversion_mapping(model, add_legacy=legacy)
            renamings = [rule for rule in rules if isinstance(rule, WeightRenaming)]
            converters = [rule for rule in rules if not isinstance(rule, WeightRenaming)]
            reverse = [rule.reverse_transform() for rule in reversed(renamings)]
            for name in names:
                old, _ = rename_source_key(name, reverse, [])
                if rename_source_key(old, renamings, converters) == (name, None):
                    found[name].add(old)
    base = f"{model.base_model_prefix}."
    for spellings in found.values() if model.base_model_prefix else ():
        is_base = model.base_model is model
        spellings |= {base + name if is_base else name.removeprefix(base) for name in spellings}
    return found


def weight_names(state: Mapping[str, torch.Tensor], module: torch.nn.Module | None) -> dict[Hashable, list[str]]:
    """For the identity of each tensor of `state`, its first name there and then all its other names."""
    names = defaultdict(list)
    for name, tensor in state.items():
        names[identity(tensor)].append(name)
    claims = defaultdict(set)
    for prefix, model in _pretrained_models(module):
        own = [name.removeprefix(prefix) for name in state if name.startswith(prefix)]
        for name, spellings in _names_on_the_hub(model, own).items():
            for spelling in spellings - state.keys():
                claims[spelling].add(identity(state[prefix + name]))
    for spelling, claimants in sorted(claims.items()):
        if len(claimants) == 1:  # with two models in one module, a bare name could mean either
            names[claimants.pop()].append(spelling)
    return dict(names)


_GLOB_OF_REGEX = {r"\.": ".", ".*": "*", ".": "?", r"\d+": "[0-9]*", r"\d": "[0-9]"}


def _glob(regex: str) -> str | None:
    """What re.search would find, or None if a glob cannot say it."""
    parts = re.findall(r"\\d\+?|\\\.|\.\*|.", regex.removeprefix("^").removesuffix("$"))
    if not all(part in _GLOB_OF_REGEX or re.fullmatch(r"\w", part) for part in parts):
        return None
    middle = "".join(_GLOB_OF_REGEX.get(part, part) for part in parts)
    return ("" if regex.startswith("^") else "*") + middle + ("" if regex.endswith("$") else "*")


def obsolete_patterns(module: torch.nn.Module | None) -> list[str]:
    """Globs for the entries of old checkpoints that from_pretrained passes over, such as a stored causal mask."""
    patterns: set[str | None] = set()
    for _, model in _pretrained_models(module):
        patterns |= {_glob(regex) for regex in model._keys_to_ignore_on_load_unexpected or ()}
        for ending in ("position_ids", "rotary_emb.inv_freq"):
            if any(name.endswith(ending) for name, _ in model.named_buffers()):
                patterns.add(f"*{ending}")
    return sorted(filter(None, patterns))
