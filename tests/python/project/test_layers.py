import pytest

from check_layers import violations


def check(root, path, line):
    (root / path).parent.mkdir(parents=True)
    (root / path).write_text(f"#include <stdio.h>\n{line}\n")
    return list(violations(root))


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("src/onnx/a.c", '#include "base/arena.h"'),
        ("src/cli/a.c", '#include "runtime/describe.h"'),
        ("src/emit/a.c", '    put("#include \\"kernels/kernels.h\\"");'),
        ("src/kernels/a.c", "#include <sys/mman.h>"),
    ],
)
def test_allows(tmp_path, path, line):
    assert check(tmp_path, path, line) == []


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("src/ir/a.h", '#include "ops/shape.h"'),
        ("src/runtime/a.c", "#  include <ir/graph.h>"),
        ("src/cli/a.c", '#include "runtime/model.h"'),
        ("src/driver/a.c", '#include "kernels/tiles.h"'),
        ("src/kernels/a.c", '#include "base/status.h"'),
        ("src/base/a.c", '#include "base/../ir/dim.h"'),
        ("python/extension/a.c", '#include "base/ledger.h"'),
    ],
)
def test_refuses(tmp_path, path, line):
    (violation,) = check(tmp_path, path, line)
    assert violation.startswith(f"{path}:2:")


def test_refuses_a_folder_that_it_does_not_know(tmp_path):
    assert "no layer" in check(tmp_path, "src/extra/a.c", "")[0]
