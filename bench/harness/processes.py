"""Work done in other processes: commands, peers with their own environment, and measured children."""

import multiprocessing
import re
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from bench.harness.corpora import cached
from bench.harness.timing import timed

STREAMIDX = Path(sysconfig.get_path("scripts"), "streamidx")
SPAWN = multiprocessing.get_context("spawn")

# A child's peak memory starts from its parent's, so a bare Python stands between the suite and the command.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print("\\n", time.perf_counter() - start, 1024 * usage.ru_maxrss, file=sys.stderr)
sys.exit(status != 0)
"""


class Usage(NamedTuple):
    seconds: float
    memory: int
    output: str


def command(*arguments: object, **options: Any) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{done.args} exited with {done.returncode}: {done.stderr}")
    return done


def measured(*arguments: object) -> Usage:
    """A command's time from start to exit, and its peak resident size in bytes."""
    done = command(sys.executable, "-S", "-c", _LAUNCHER, *arguments)
    seconds, memory = done.stderr.split()[-2:]
    return Usage(float(seconds), int(memory), done.stdout)


def environment(*packages: str) -> Path:
    """The Python of an environment that holds just these packages."""

    def install(folder: Path) -> None:
        venv.create(folder, symlinks=True, with_pip=True)
        command(folder / "bin/python", "-m", "pip", "install", *packages)

    return cached(f"venv-{sys.implementation.cache_tag}-{'+'.join(packages)}", install) / "bin/python"


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, SPAWN) as pool:
        return pool.submit(function, *arguments).result()


def first_search(engine: Callable[[Path], Any], path: Path, query: str) -> float:
    """The seconds to open an index and search it once. Call it in a new process."""
    return timed(lambda: engine(path).search(query))


def peak_memory() -> int:
    """This process's highest resident size in bytes. `ru_maxrss` would include its parent's."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
