"""The tests use the build in the folder $TARE_BUILD, or else in build/."""

import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("TARE_BUILD", ROOT / "build")).resolve()

sys.path.insert(0, str(BUILD / "python"))
os.environ.setdefault("TARE_CLI", str(BUILD / "tare"))
os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # spinning, PyTorch would take the other worker's core


@pytest.fixture(scope="session")
def checkout():
    return ROOT


@pytest.fixture(scope="session")
def build():
    return BUILD


@pytest.fixture(scope="session")
def tare_command():
    return Path(os.environ["TARE_CLI"])
