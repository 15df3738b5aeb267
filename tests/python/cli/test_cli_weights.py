import numpy as np
import onnx
from safetensors.numpy import load_file

import small_model
from running import assert_serves


def test_weights_that_are_renamed_and_reordered(cli, compiled):
    """The new file even uses the old names, for other weights."""
    names = list(small_model.SHAPES)
    renamed = dict(zip(names, names[1:] + names[:1], strict=True))
    values = small_model.weights(1)
    small_model.write(cli.folder / "new.onnx", dict(reversed(values.items())), rename=renamed.get)
    (cli.folder / "m.so").write_bytes(compiled.read_bytes())

    cli("weights", "new.onnx", "--for", "m.so", "-o", "m.safetensors", env={"CC": "false"})
    np.testing.assert_equal(load_file(cli.folder / "m.safetensors"), values)
    assert_serves(cli, "m.so", seed=1)


def test_the_source_gives_the_file_that_compile_wrote(cli, compiled, source):
    onnx.save(onnx.load(source), cli.folder / "m.onnx", save_as_external_data=True, location="data", size_threshold=0)
    cli("weights", "m.onnx", "--for", compiled, "-o", "w.safetensors")
    assert (cli.folder / "w.safetensors").read_bytes() == compiled.with_suffix(".safetensors").read_bytes()


def test_another_structure_is_refused(cli, compiled):
    (cli.folder / "w.safetensors").write_text("earlier")
    small_model.write(cli.folder / "op.onnx", small_model.weights(0), activation="Tanh")
    small_model.write(cli.folder / "shape.onnx", small_model.weights(0) | {"embedding": np.zeros((11, 4), "f4")})
    assert "structure" in cli.refusal("weights", "op.onnx", "--for", compiled, "-o", "w.safetensors")
    assert '"embedding" is f32[11, 4]' in cli.refusal("weights", "shape.onnx", "--for", compiled, "-o", "w.safetensors")
    assert (cli.folder / "w.safetensors").read_text() == "earlier"


def test_neither_operand_is_overwritten(cli, compiled, source):
    for path in (compiled, source):
        (cli.folder / path.name).write_bytes(path.read_bytes())
    for path in (compiled, source):
        assert "overwrite" in cli.refusal("weights", source.name, "--for", compiled.name, "-o", path.name)
        assert (cli.folder / path.name).read_bytes() == path.read_bytes()
