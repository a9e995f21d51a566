"""The cache of compiled code."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bayesgp
from bayesgp.native.build import compiled

# The smallest entry point stands for all, which would take ten times as long.
BUILD = """
from bayesgp.native import build
build._SIGNATURES = {build.sampler.keep: build._SIGNATURES[build.sampler.keep]}
assert build.compiled()["keep"].address
"""


def speak(folder, processes=1, **environment):
    """Build in new processes, all at once, and return whether each said that it compiled."""
    environment = os.environ | {"PYTHONPATH": str(folder), "NUMBA_CACHE_DIR": ""} | environment
    command, options = [sys.executable, "-c", BUILD], {"cwd": folder, "stderr": subprocess.PIPE, "text": True}
    children = [subprocess.Popen(command, env=environment, **options) for _ in range(processes)]
    said = [child.communicate()[1] for child in children]
    assert not any(child.returncode for child in children), said
    assert all(len(text.splitlines()) == ("compiling" in text) for text in said), said
    return ["compiling" in text for text in said]


@pytest.fixture
def installed(tmp_path):
    package = Path(bayesgp.__file__).parent
    shutil.copytree(package, tmp_path / "bayesgp", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def test_every_entry_point_can_be_cached():
    """Numba would compile anew in every process a function that holds an address."""
    for function in compiled().values():
        assert list(Path(function._cache.cache_path).glob(f"*{function.__qualname__}*.nbc"))


@pytest.mark.slow
def test_it_compiles_once_and_again_when_any_source_changes(installed):
    assert any(speak(installed, processes=2))
    assert speak(installed) == [False]
    with open(installed / "bayesgp/native/loops/memory.py", "a") as source:
        source.write("# Changed.\n")
    assert speak(installed) == [True]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache by XDG_CACHE_HOME")
def test_an_installation_that_cannot_be_written_caches_elsewhere_or_not_at_all(installed):
    # A file in the folder's place stops root too.
    (blocked := installed / "bayesgp/native/loops/__pycache__").touch()
    assert speak(installed, XDG_CACHE_HOME=str(blocked)) == [True]
    assert speak(installed, XDG_CACHE_HOME=str(installed / "cache")) == [True]
    assert list((installed / "cache").rglob("*.nbc"))
