"""Rounds of make, compile, run with a fallback and delete. As a script: jit_rounds.py BACKEND ROUNDS RESET"""

import gc
import json
import re
import sys
import weakref
from pathlib import Path

import torch
from torch import nn

import tare
from jit_checks import twice

WARM_UP = 10


class Mixed(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.table = nn.Embedding(4, width)
        self.first = nn.Linear(width, width)
        self.second = nn.Linear(width, 2)

    def forward(self, x, index):
        hidden = twice(self.first(x + self.table(index)))
        torch._dynamo.graph_break()
        return self.second(hidden)


@torch.no_grad()
def one_round(backend, outcome="fallback", width=8):
    """Weak references to a module, its parameters and its inputs, none of which the caller holds."""
    module, x, index = Mixed(width), torch.randn(3, width), torch.tensor([0, 1, 4 if outcome == "bad index" else 3])
    if outcome == "eager raises":
        x[0] = torch.nan
    options = {"fallback": False} if outcome == "refused" and backend == "tare" else None
    subject, arguments = (module.first, (x,)) if outcome == "success" else (module, (x, index))
    try:
        torch.compile(subject, backend=backend, options=options)(*arguments)
    except (IndexError, ValueError, tare.Error):
        assert outcome in ("bad index", "eager raises", "refused")
    else:
        assert outcome in ("success", "fallback") or (outcome, backend) == ("refused", "aot_eager")
    return [weakref.ref(thing) for thing in (module, x, index, *module.parameters())]


def own_rss():
    """Without the pages of libraries, which the kernel takes back by the tens of MiB whenever it likes."""
    return 1024 * sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s*(\d+) kB", Path("/proc/self/status").read_text())))


def soak(backend, rounds, reset):
    ledger, rss = [], []
    for _ in range(WARM_UP + rounds):
        references = one_round(backend, width=1024)
        ledger.append(tare.live_bytes())
        if reset:
            torch._dynamo.reset()
        gc.collect()
        assert not any(reference() is not None for reference in references)
        rss.append(own_rss())
    torch._dynamo.reset()
    return {"ledger": sorted(set(ledger)), "after_reset": tare.live_bytes(), "growth": rss[-1] - rss[WARM_UP - 1]}


if __name__ == "__main__":
    print(json.dumps(soak(sys.argv[1], int(sys.argv[2]), sys.argv[3] == "True")))
