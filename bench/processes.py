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
from typing import Any

from bench.corpora import cached

STREAMIDX = Path(sysconfig.get_path("scripts"), "streamidx")
SPAWN = multiprocessing.get_context("spawn")


def command(*arguments: object, **options: Any) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{done.args} exited with {done.returncode}: {done.stderr}")
    return done


def environment(*packages: str) -> Path:
    """The Python of an environment that holds just these packages."""

    def install(folder: Path) -> None:
        venv.create(folder, symlinks=True, with_pip=True)
        command(folder / "bin/python", "-m", "pip", "install", *packages)

    return cached(f"venv-{sys.implementation.cache_tag}-{'+'.join(packages)}", install) / "bin/python"


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, SPAWN) as pool:
        return pool.submit(function, *arguments).result()


def peak_memory() -> int:
    """This process's highest resident size in bytes. `ru_maxrss` would include its parent's."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
