"""What `make install` and `pip install .` give, used from outside the checkout."""

import os
import subprocess
import sys
import textwrap

import pytest

import small_model

WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]

# Valid as C and as C++. It uses both libraries, which must have one ledger and one last error between them.
PROGRAM = """
#include <stdio.h>
#include <tare/abi.h>
#include <tare/compiler.h>
#include <tare/tare.h>

int main(void) {
    if (tare_compile_onnx("absent.onnx", "model.so", NULL) != TARE_OK) puts(tare_last_error());
    if (tare_compile_onnx("model.onnx", "model.so", NULL) != TARE_OK) return 1;

    tare_memory memory;
    memory.size = sizeof memory;
    if (tare_ledger_memory(NULL, &memory) != TARE_OK || memory.total != 0 || memory.peak == 0) return 2;

    tare_model *model;
    if (tare_model_load("model.so", NULL, &model) != TARE_OK) return 3;
    puts(tare_model_output(model, 0)->name);
    tare_model_release(model);
    return 0;
}
"""


def run(*command, status=0, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, env=inherited | environment, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(autouse=True)
def folder_with_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small_model.write("model.onnx", small_model.weights(0))


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def build_with_pkg_config(prefix, package, *command):
    libraries = next(prefix.glob("**/pkgconfig")).parent
    flags = run("pkg-config", "--cflags", "--libs", package, PKG_CONFIG_PATH=str(libraries / "pkgconfig")).split()
    run(*command, *WARNINGS, *flags, f"-Wl,-rpath,{libraries}", "-o", "program")


def assert_program_works(path):
    refusal, output_name = run(path).splitlines()
    assert "absent.onnx" in refusal
    assert output_name == "scores"


@pytest.mark.parametrize("compiler", ["gcc -std=c11", "clang -std=c11", "g++ -x c++ -std=c++11", "clang++ -x c++"])
def test_pkg_config(prefix, tmp_path, compiler):
    (tmp_path / "program.c").write_text(PROGRAM)
    build_with_pkg_config(prefix, "tare-compiler", *compiler.split(), "program.c")
    assert_program_works("./program")


def test_the_c_example_needs_only_the_runtime(prefix, checkout):
    build_with_pkg_config(prefix, "tare", "gcc", "-std=c11", "-pthread", checkout / "examples/serve.c")
    run(prefix / "bin/tare", "compile", "model.onnx", "-o", "model.so")
    report = run("./program", "model.so", "model.safetensors", "model.safetensors")
    assert "model.safetensors is generation 2" in report
    assert report.count("the last from generation 2") == 2
    run("./program", "model.so", "model.onnx", status=1)


def test_find_package(prefix, tmp_path):
    (tmp_path / "program.c").write_text(PROGRAM)
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.18)
        project(User C)
        find_package(Tare 0.1 REQUIRED)
        add_executable(program program.c)
        target_link_libraries(program Tare::tare Tare::compiler)
    """)
    run("cmake", "-S", ".", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "out")
    assert_program_works("out/program")


@pytest.fixture(scope="module")
def site(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    run(sys.executable, "-m", "pip", "install", "--no-build-isolation", "--no-deps", "--target", folder, checkout)
    return folder


def test_pip_gives_the_command_and_a_package_that_needs_only_numpy(site, build):
    metadata = next(site.glob("*.dist-info/METADATA")).read_text().splitlines()
    required = [line for line in metadata if line.startswith("Requires-Dist") and "extra ==" not in line]
    assert required == ["Requires-Dist: numpy>=1.24"]
    assert {"Provides-Extra: onnx", "Provides-Extra: torch"} <= set(metadata)
    run(site / "bin/tare", "compile", "model.onnx", "-o", "from_command.so")
    script = """
        import sys, numpy as np
        before = set(sys.modules)
        import tare
        for artifact in ("from_command.so", tare.compile("model.onnx", "from_python.so")):
            print(tare.load(artifact).run({"x": np.ones((2, 16), "f"), "ids": np.arange(2)})["scores"].shape)
        print({name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names - {"numpy"})
        print({line.split()[-1].rpartition("/")[0] for line in open("/proc/self/maps") if "libtare" in line})
    """
    lines = run(sys.executable, "-c", textwrap.dedent(script), PYTHONPATH=str(site)).splitlines()
    assert lines == ["(2, 3)", "(2, 3)", "{'tare'}", str({str(site / "tare")})]


def test_the_users_fixture_fails_a_test_that_leaves_a_model(site, tmp_path):
    run(site / "bin/tare", "compile", "model.onnx", "-o", "ranker.so")
    tests = """
        import tare
        cache = []

        def test_leaks(tare_ledger):
            cache.append(tare.load("ranker.so"))

        def test_leaves_only_garbage(tare_ledger):
            cycle = [tare.load("ranker.so")]
            cycle.append(cycle)
    """
    (tmp_path / "test_user.py").write_text(textwrap.dedent(tests))
    report = run(sys.executable, "-m", "pytest", status=1, PYTHONPATH=str(site))
    assert "ERROR test_user.py::test_leaks" in report
    assert "2 passed, 1 error" in report
    assert "tare.load at test_user.py:6" in report
    assert "ranker.so" in report
