"""Ways to run the command line: in this process, as a process, and on a terminal."""

import json
import os
import subprocess
import sys
from contextlib import suppress

import pytest
from click.testing import CliRunner

from streamidx.cli import main

COMMAND = [sys.executable, "-m", "streamidx"]


def run(*arguments, input=None):
    """The result of a run that must succeed."""
    result = CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


def printed(*arguments, input=None):
    return json.loads(run(*arguments, "--json", input=input).stdout)


def error(*arguments, input=None):
    """The one line of a run that must fail."""
    result = CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith("Error: ") and result.stderr.count("\n") == 1
    return result.stderr


def on_terminal(script, **variables):
    """All that a real terminal receives while Python runs these command lines."""
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    code = (
        "import contextlib; from streamidx.cli import main\n"
        f"for arguments in {[list(map(str, line)) for line in script]!a}:\n"
        "    with contextlib.suppress(SystemExit): main(arguments)"
    )
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": "", "PYTHONUTF8": "1"} | variables
    with subprocess.Popen([sys.executable, "-c", code], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        received = b""
        # Linux ends a terminal's output with an error.
        with suppress(OSError):
            while block := os.read(ours, 1 << 16):
                received += block
    os.close(ours)
    return received.decode().replace("\r\n", "\n")
