"""A forward and a backward pass: ahead of time, through torch.compile and in eager; and the price of a budget."""

from functools import partial
from typing import Any

import torch

import losses
import tare
import workloads
from measure import MIB, Options, WrongAnswer, alternate, show

TOLERANCE = 1e-3


def minilm(batch: int, length: int) -> workloads.Workload:
    torch.manual_seed(0)
    workload = workloads.bert(6, 384, [(batch, length)])
    workloads.calibrate(workload.module.requires_grad_(False), workload.example)
    workload.module.eval()
    return workload


def require_agreement(what: str, actual: Any, expected: Any) -> None:
    if not (error := losses.gradient_error(actual, expected)) <= TOLERANCE:
        raise WrongAnswer(f"the gradients of {what} are off by {error:.1e} of the largest")


def compare(label: str, workload: workloads.Workload, options: Options) -> None:
    inputs, module = workload.cases[label.partition(".")[2]], losses.WithLoss(workload)
    artifact = losses.compile_with_gradients(workload, options.folder / "model.so", target=options.target)
    eager = partial(losses.backward, module, module, inputs)
    compiled = partial(losses.backward, module, torch.compile(module, backend="tare", fullgraph=True), inputs)
    weights = module.state_dict()
    eager()
    expected = losses.gradients(module)
    compiled()
    require_agreement(f"{label} through torch.compile", losses.gradients(module), expected)
    for threads in options.threads:
        torch.set_num_threads(threads)
        with tare.load(artifact, threads=threads) as model:
            ahead = partial(model.run, losses.feed(model, inputs))
            require_agreement(label, ahead(), expected)
            times = alternate([ahead, compiled, eager, partial(model.update, weights)], options.rounds)
        print(f"  {label:<16}{threads:>8}{''.join(f'{1e3 * time:>16.1f}' for time in times)}")
        show("  speed ahead of time", times[2] / times[0], "x", at_least=1.1)
        show("  speed through torch.compile", times[2] / times[1], "x", at_least=0.95)


def halve_workspace(options: Options) -> None:
    workload = minilm(16, 256)
    build = partial(
        losses.compile_with_gradients, workload, target=options.target, dims={"batch": (1, 16), "length": (1, 256)}
    )
    with tare.load(build(options.folder / "whole.so"), threads=1) as whole:
        feed = losses.feed(whole, workload.cases["b16s256"])
        expected, bytes_of_whole = whole.run(feed), whole.memory().workspace
        budget = bytes_of_whole // 2 - MIB  # the kernels' scratch comes on top
        with tare.load(build(options.folder / "half.so", workspace_budget=budget), threads=1) as half:
            if losses.gradient_error(half.run(feed), expected) != 0:
                raise WrongAnswer("a budget changes the gradients")
            before, after = alternate([partial(whole.run, feed), partial(half.run, feed)], min(options.rounds, 3))
            show("workspace of minilm.b16s256", bytes_of_whole / MIB, "MiB")
            show("  under a budget, over that", half.memory().workspace / bytes_of_whole, "x", at_most=0.5)
    show("its time on one thread", 1e3 * before, "ms")
    show("  under the budget, over that", after / before, "x", at_most=1.35)


def main(options: Options) -> None:
    print(f"Forward and backward in ms, target {options.target}, beside PyTorch {torch.__version__}")
    print(f"  {'case':<16}{'threads':>8}{'ahead of time':>16}{'torch.compile':>16}{'eager':>16}{'an update':>16}")
    compare("ranker.b256", workloads.build("ranker"), options)
    compare("minilm.b4s128", minilm(4, 128), options)
    halve_workspace(options)
