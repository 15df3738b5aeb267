"""How torch.compile rewrites the ops of training that PyTorch keeps whole, or would decompose to other effect."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._prims.rng_prims import run_with_rng_state

from tare._torch.layout import inverse, memory_order

aten = torch.ops.aten


def _dropout(x: Tensor, p: float, train: bool | None) -> Any:
    """Draws as eager does. The draw does not read `x`, so it goes before a region instead of splitting it."""
    if train is False or not 0 < p < 1 or x.device.type != "cpu" or not x.is_floating_point():
        return NotImplemented
    blank = torch.empty_like(x, dtype=torch.bool)
    order = memory_order(blank)  # in which eager draws
    kept = aten.bernoulli.p(blank.permute(order), 1 - p).permute(inverse(order))
    return x * (kept.to(x.dtype) * (1 / (1 - p))), kept


def _attention_gradients(
    gradient: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    result: Tensor,
    log_sums: Tensor,
    dropout: float,
    causal: bool,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> Any:
    """Computes the weights again, so that the forward pass stays one kernel and saves nothing of their size."""
    if dropout != 0:
        return NotImplemented
    dtype, key_heads = query.dtype, key.shape[1]
    sharers = query.shape[1] // key_heads
    scale = query.shape[3] ** -0.5 if scale is None else scale
    wide = torch.promote_types(dtype, torch.float32)
    gradient, query, key, value, result = (x.to(wide) for x in (gradient, query, key, value, result))
    if sharers != 1:
        key, value = (x.unsqueeze(2).expand(-1, -1, sharers, -1, -1).flatten(1, 2) for x in (key, value))

    scores = query @ key.mT * scale
    if causal:
        rows, columns = (torch.arange(size, device=query.device) for size in scores.shape[2:])
        scores = torch.where(columns <= rows[:, None], scores, -torch.inf)
    weights = scores.softmax(3) if attn_mask is None else aten._safe_softmax(scores + attn_mask, 3)
    of_value = weights.mT @ gradient
    expected = (gradient * result).sum(3, keepdim=True)
    of_scores = (gradient @ value.mT - expected) * weights * scale
    of_query, of_key = of_scores @ key, of_scores.mT @ query

    if sharers != 1:
        of_key, of_value = (x.unflatten(1, (key_heads, sharers)).sum(2) for x in (of_key, of_value))
    # What follows was traced with the layout of PyTorch's own kernel.
    return tuple(x.to(dtype).transpose(1, 2).contiguous().transpose(1, 2) for x in (of_query, of_key, of_value))


def _blank_like(x: Tensor, size: list[int], stride: list[int], **options: Any) -> Tensor:
    """Compiled autograd starts each gradient with one."""
    given = {name: option for name, option in options.items() if option is not None}
    return torch.empty_strided(size, stride, **{"dtype": x.dtype, "device": x.device} | given)


def split_joint(joint: fx.GraphModule, *inputs: Any, **options: Any) -> tuple[fx.GraphModule, fx.GraphModule]:
    """Into forward and backward. PyTorch leaves no fake value on a draw that checkpointing repeats, and without one
    no region could read it."""
    forward, backward = min_cut_rematerialization_partition(joint, *inputs, **options)
    for node in backward.graph.find_nodes(op="call_function", target=run_with_rng_state):
        (state, draw, *arguments), named = fx.map_arg((node.args, node.kwargs), lambda source: source.meta["val"])
        with state.fake_mode:
            node.meta["val"] = draw(*arguments, **named)
    return forward, backward


TRAINING: dict[Any, Callable[..., Any]] = {
    aten.new_empty_strided.default: _blank_like,
    aten.native_dropout.default: _dropout,
    aten._scaled_dot_product_flash_attention_for_cpu_backward.default: _attention_gradients,
}
