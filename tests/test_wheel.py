"""The built wheel works away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

ROOT = Path(__file__).parent.parent
FOLDERS = {"streamidx": "streamidx", "migrations": "streamidx/migrations"}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    source, target = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("installed")
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(target)
    return target


def run(installed, *arguments, input=""):
    # -S leaves out the hook of the editable install, through which a missing file would still be found.
    libraries = [path for path in sys.path if path.endswith("site-packages")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(installed), *libraries])}
    # Otherwise this copy would compile all its kernels in the background, long after the test.
    environment["STREAMIDX_KERNELS"] = "interpreted"
    command = [sys.executable, "-S", *arguments]
    done = subprocess.run(
        command, cwd=installed, env=environment, input=input, text=True, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_it_has_every_file(installed):
    for folder, packaged in FOLDERS.items():
        for file in (ROOT / folder).rglob("*.*"):
            if "__pycache__" not in file.parts:
                assert (installed / packaged / file.relative_to(ROOT / folder)).exists()


def test_add_the_daemon_and_search(installed, tmp_path):
    db = str(tmp_path / "index.db")
    run(installed, "-m", "streamidx", "add", db, "-", input="red fox\n")
    run(installed, "-m", "streamidx", "daemon", db, "--stdin", "--no-http", input="fox den\n")
    (hit,) = json.loads(run(installed, "-m", "streamidx", "search", db, "red", "--json"))
    assert hit["score"] == pytest.approx(0.814802, abs=1e-6)


@pytest.mark.parametrize("place", ["clone", "wheel"])
def test_a_new_index_is_made_without_heavy_imports(installed, place):
    script = """if True:
        import sys, streamidx
        streamidx.Index(":memory:").add("red")
        assert not {"sqlite_utils", "pandas", "filelock", "asyncio"} & set(sys.modules)
        print(streamidx.migrations.__file__)
    """
    root, folder = (ROOT, "migrations") if place == "clone" else (installed, "streamidx/migrations")
    assert run(root, "-c", script).strip() == str(root / folder / "__init__.py")


def test_no_module_of_ours_imports_one_that_windows_lacks():
    posix_only = {"fcntl", "grp", "posix", "pty", "pwd", "resource", "syslog", "termios", "tty"}
    for file in ROOT.glob("streamidx/**/*.py"):
        lines = [
            line.split() for line in file.read_text().splitlines() if line.startswith(("import ", "from "))
        ]
        assert not posix_only & {words[1] for words in lines}, file
