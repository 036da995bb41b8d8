"""Real processes, on a copy of the kernels package that has two kernels of its own."""

import os
import platform
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import streamidx

SOURCES = {
    "constants.py": "STEP = 2\nBONUS = 100\n",
    "needs_extra.py": "import an_extra_that_is_not_installed\n@kernel\ndef unused(): ...\n",
    "helpers.py": """
from typing import NamedTuple
from streamidx.constants import STEP
from streamidx.kernels import inlined

class Pair(NamedTuple):
    left: int
    right: int

@inlined
def stepped(number, times=1):
    return number + times * STEP
""",
    "loops.py": """
import math
from streamidx import constants
from streamidx.helpers import Pair, stepped
from streamidx.kernels import kernel

@kernel
def first(pair: Pair) -> int:
    return stepped(pair.left) + constants.BONUS

@kernel
def second(number: float) -> int:
    return math.frexp(number)[1] + int(math.log(number))
""",
}
CALL = """
import sys
from streamidx.loops import Pair, first, second
print(first(Pair(1, 5)), second(8), bool(first.dispatcher.native), 'numba' in sys.modules)
"""
KEYS = "from streamidx.loops import *; print(first.dispatcher.file_name, second.dispatcher.file_name)"


class Install:
    def __init__(self, root):
        self.root, self.package, self.cache = root, root / "streamidx", root / "cache" / "streamidx"
        real = Path(streamidx.__file__).parent
        shutil.copytree(real / "kernels", self.package / "kernels")
        shutil.copy(real / "errors.py", self.package)
        for name, source in {"__init__.py": "", **SOURCES}.items():
            (self.package / name).write_text(source)

    def python(self, *arguments, **variables):
        defaults = {"NUMBA_CACHE_DIR": "cache", "STREAMIDX_KERNELS": "", "PYTHONDONTWRITEBYTECODE": "1"}
        return subprocess.run(
            [sys.executable, *arguments],
            cwd=self.root,
            env=os.environ | defaults | variables,
            capture_output=True,
            text=True,
            timeout=100,
        )

    def output(self, code, **variables):
        done = self.python("-c", code, **variables)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.split()


@pytest.fixture
def install(tmp_path):
    return Install(tmp_path)


def test_a_first_small_job_has_everything_compiled_behind_it(install):
    assert install.output(CALL) == ["103", "6", "False", "False"]
    assert (install.cache / "compiling").exists()  # So the command did not wait for its child.
    deadline = time.monotonic() + 200
    while (install.cache / "compiling").exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert install.output(CALL) == ["103", "6", "True", "False"]


def test_one_background_compiler_at_a_time(install):
    started = (
        CALL + "from streamidx.kernels import background as b; print(bool(b._child and not b._child.kill()))"
    )
    assert [install.output(started)[-1] for _ in range(2)] == ["True", "False"]
    os.utime(install.cache / "compiling", (0, 0))
    assert install.output(started)[-1] == "True"


def test_compiling_ahead(install):
    install.cache.mkdir(parents=True)
    (stale := install.cache / "streamidx.gone.loop-0.kernel").touch()
    os.utime(stale, (0, 0))
    assert "Compiled 2 kernels; 0" in install.python("-m", "streamidx.kernels").stdout
    assert not stale.exists()
    assert "Compiled 0 kernels; 2" in install.python("-m", "streamidx.kernels").stdout
    *results, has_llvm = install.output(CALL + "print('llvmlite.binding' in sys.modules)")
    assert results == ["103", "6", "True", "False"]
    assert has_llvm == str((sys.platform, platform.machine()) != ("linux", "x86_64"))
    by_llvm = "from streamidx.kernels import elf; elf.link = lambda *arguments: None"
    assert install.output(by_llvm + CALL) == results


def test_an_edit_changes_the_key_of_just_the_kernel_that_it_reaches(install):
    edits = [
        ("loops.py", "import math", "# A new line.\nimport math", (False, False)),
        ("loops.py", "[1] +", "[1] -", (False, True)),
        ("loops.py", "number: float", "number: int", (False, True)),
        ("constants.py", "STEP = 2", "STEP = 2.0", (True, False)),
        ("constants.py", "100", "101", (True, False)),
        ("helpers.py", "times=1", "times=2", (True, False)),
        ("helpers.py", "number + times", "number - times", (True, False)),
        ("helpers.py", "left: int\n    right: int", "right: int\n    left: int", (True, False)),
        ("kernels/wrapper.py", "import sys", "import sys ", (True, True)),
    ]
    before = install.output(KEYS)
    for name, old, new, changed in edits:
        file = install.package / name
        file.write_text(file.read_text().replace(old, new))
        after = install.output(KEYS)
        assert tuple(a != b for a, b in zip(before, after, strict=True)) == changed, new
        before = after


@pytest.mark.parametrize("mode", ["auto", "compiled"])
def test_numba_disable_jit(install, mode):
    assert install.output(CALL, NUMBA_DISABLE_JIT="1", STREAMIDX_KERNELS=mode) == [
        "103",
        "6",
        "False",
        "False",
    ]
    assert not install.cache.exists()


def test_a_mistyped_mode_is_an_error(install):
    error = install.python("-c", CALL, STREAMIDX_KERNELS="compile").stderr
    assert "STREAMIDX_KERNELS must be auto, compiled or interpreted, not 'compile'" in error
