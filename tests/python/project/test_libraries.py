"""What the shared libraries export, need and weigh."""

import re
import subprocess

import pytest

HEADERS = {"libtare.so": ["types.h", "tare.h"], "libtare-compiler.so": ["compiler.h"]}

ALLOCATORS = {"malloc", "calloc", "realloc", "reallocarray", "aligned_alloc", "posix_memalign", "strdup", "strndup"}
ALLOCATORS |= {"asprintf", "vasprintf", "getline", "open_memstream"}
BAD_MANNERS = {"exit", "_exit", "abort", "__assert_fail", "stdout", "stderr", "printf", "puts", "perror"}
BAD_MANNERS |= {"signal", "sigaction"}


def symbols(*arguments):
    """Pairs of name and version."""
    lines = subprocess.check_output(["nm", "--portability", *arguments], text=True).splitlines()
    return [tuple(re.split("@+", f"{line.split()[0]}@")[:2]) for line in lines if line.split()[1:2] not in ([], ["A"])]


@pytest.mark.parametrize("library", HEADERS)
def test_the_public_exports_are_those_of_the_headers(build, checkout, library):
    text = "".join((checkout / "include/tare" / header).read_text() for header in HEADERS[library])
    declared = set(re.findall(r"(?<!define )TARE_API\s[^(]*?(\w+)\(", text))
    exported = symbols("--dynamic", "--defined-only", build / library)
    assert {name for name, version in exported if not version.startswith("TARE_PRIVATE")} == declared


def test_only_base_is_exported_privately_and_it_exists_once(build):
    base = {name for name, _ in symbols("--defined-only", "--extern-only", build / "archives/libtare_base.a")}
    exported = symbols("--dynamic", "--defined-only", build / "libtare.so")
    assert {name for name, version in exported if version.startswith("TARE_PRIVATE")} <= base
    assert not base & {name for name, _ in symbols("--defined-only", build / "libtare-compiler.so")}


def test_the_runtime_is_small_and_has_no_compiler(build, tmp_path):
    subprocess.run(["strip", "-o", tmp_path / "libtare.so", build / "libtare.so"], check=True)
    assert (tmp_path / "libtare.so").stat().st_size < 300_000
    assert "libtare-compiler" not in subprocess.check_output(["readelf", "-d", build / "libtare.so"], text=True)
    assert "posix_spawn" not in {name.rstrip("p") for name, _ in symbols("--dynamic", build / "libtare.so")}


@pytest.mark.parametrize("library", HEADERS)
def test_a_library_never_prints_exits_or_takes_signals(build, library):
    assert not BAD_MANNERS & {name for name, _ in symbols("--dynamic", "--undefined-only", build / library)}


@pytest.mark.parametrize("layer", ["formats", "ir", "ops", "onnx", "passes", "lower", "emit", "driver", "runtime"])
def test_only_base_calls_the_allocator(build, layer):
    needed = {name for name, _ in symbols("--undefined-only", build / f"archives/libtare_{layer}.a")}
    assert needed
    assert not ALLOCATORS & needed
