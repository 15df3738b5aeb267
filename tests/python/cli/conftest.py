import os
import subprocess

import pytest

import small_model


class Command:
    """Runs `tare` in one folder, and checks that it leaves no temporary file behind."""

    def __init__(self, program, folder, temporary):
        self.program, self.folder, self.temporary = program, folder, temporary

    def start(self, *arguments, env=None, prefix=(), **options):
        return subprocess.Popen(
            [*prefix, self.program, *map(str, arguments)],
            cwd=self.folder,
            env={**os.environ, "TMPDIR": str(self.temporary), **(env or {})},
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "errors": "replace", **options},
        )

    def finish(self, process, status):
        try:
            stdout, stderr = process.communicate(timeout=300)
        finally:
            process.kill()
        assert process.returncode == status, stderr
        assert [*self.temporary.iterdir(), *self.folder.rglob(".tare-*")] == []
        return subprocess.CompletedProcess(process.args, status, stdout, stderr)

    def __call__(self, *arguments, status=0, **options):
        return self.finish(self.start(*arguments, **options), status)

    def refusal(self, *arguments, status=1, **options):
        """The one message that it must fail with."""
        result = self(*arguments, status=status, **options)
        assert not result.stdout
        assert result.stderr.startswith("tare: ")
        assert result.stderr.count("tare: ") == 1
        return result.stderr


@pytest.fixture
def cli(tare_command, tmp_path, tmp_path_factory):
    return Command(tare_command.resolve(), tmp_path, tmp_path_factory.mktemp("temporary"))


@pytest.fixture(scope="session")
def compiled(tare_command, tmp_path_factory):
    """The artifact of the small model with the weights of seed 0. Its source is beside it. Tests change neither."""
    folder = tmp_path_factory.mktemp("compiled")
    small_model.write(folder / "model.onnx", small_model.weights(0))
    subprocess.run([tare_command.resolve(), "compile", "model.onnx", "-o", "model.so"], cwd=folder, check=True)
    return folder / "model.so"


@pytest.fixture(scope="session")
def source(compiled):
    return compiled.with_suffix(".onnx")
