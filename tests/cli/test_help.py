import shlex

import click
import pytest

from streamidx.cli import COMMANDS, main
from streamidx.scoring.weighting import IDF, TF
from tests.cli import reference
from tests.cli.running import run


def test_the_reference_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), "run python -m tests.cli.reference"


def test_help_lists_every_command():
    listing = run("--help").stdout
    assert run().stdout == listing
    assert all(f"\n  {name} " in listing for name in COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_examples_whose_options_exist(name):
    examples = reference.help_of(name).partition("Example")[2].partition("\nOptions:")[0]
    calls = [call for call in examples.replace("|", "\n").splitlines() if f"streamidx {name} " in call]
    assert calls
    command = main.get_command(click.Context(main), name)
    known = {flag for option in command.params for flag in option.opts + option.secondary_opts}
    assert {word for call in calls for word in shlex.split(call) if word.startswith("--")} <= known


def test_help_names_every_formula():
    words = reference.help_of("search").replace(",", " ").replace(".", " ").split()
    assert {*TF, *IDF} <= set(words)


def test_everyday_options_come_first_and_idle_ones_are_left_out():
    options = reference.help_of("search").partition("Options:")[2]
    assert options.index("--where") < options.index("--json") < options.index("--tf")
    assert "--norm" not in options and "--date-format" not in reference.help_of("evaluate")
