"""docs/cli.md, made from each command's --help. To rewrite it: python -m tests.cli.reference"""

from collections import Counter
from pathlib import Path

import click

from streamidx.cli import COMMANDS, main

PAGE = Path(__file__).parents[2] / "docs" / "cli.md"

INTRODUCTION = """\
# The command line

<!-- Written by `python -m tests.cli.reference`. Edit that file, or a command's help. -->

`streamidx COMMAND DB ...`, or `python -m streamidx`. Only `add` and `daemon` create an index.

```console
$ printf 'id,text,year\\n1,My dog ate my homework,2020\\n2,A dolphin ate the homework,2019\\n' > pets.csv
$ streamidx add news.db pets.csv
$ streamidx search news.db "dog homework"
$ streamidx search news.db homework --where 'year>=2020' --json
$ streamidx explain news.db "dog homework" 1
```

## Output

| Flag | Standard output |
|---|---|
| none | For a person. On a terminal, matches are highlighted unless `NO_COLOR` is set |
| `--json` | One JSON value: an array of results, or an object if there can be only one |
| `--nl` | One JSON object per line |
| `--csv` | CSV. Text that a spreadsheet would run as a formula gets a `'` in front |

JSON and CSV are always UTF-8. Progress and notices go to standard error. Control characters and marks
that reverse the direction of text are printed as escapes such as `\\u001b`; only CSV and exports that go to a
file or a pipe keep them raw.

| Exit status | Meaning |
|---|---|
| 0 | Done, also with no hits |
| 1 | An error, described in one line on standard error |
| 130, 141 | Stopped by Ctrl-C, or by a reader such as `head` that closed the pipe |

Put `--` before a text or an id that begins with `-`. In `find`, `follow` and `trending`, `-word` needs none.

## Conditions

A document must pass every `--where`. Quote conditions, since `<` and `>` mean something to the shell.

| Condition | Passes |
|---|---|
| `year=2020` | The number 2020 or the text "2020"; likewise `true` and `false`. In a list, any item |
| `zip=007` | The text "007", and not the number 7 |
| `year="2020"` | Only the text |
| `lang!=en` | Any other value, or none |
| `author=`, `author!=` | The field is missing, null or empty; it has a value |
| `year>=2020` | Numbers from 2020, also if stored as text such as "2021". Also `>`, `<` and `<=` |
| `ts>=2026-01-31T09:00+01:00` | [Times](python.md#times) from that instant. One without a zone is UTC |
| `ts=2026-01-31`, `ts<=2026-01-31` | Times on that day in UTC; times up to its end |
| `ts<7d` | Times earlier than seven days ago. An age is in `s`, `m`, `h`, `d` or `w` |
| `name>=M`, `code>="7d"` | Text, in the order of its characters. Quote it if it begins with a digit |
| `_id=12`, `_label=spam` | The document's own id or label. `id=` and `label=` also look in the metadata |
| `_added>=2026-01-31`, `_added>1h` | By time of arrival, local unless a zone is given, as `get` shows it |
| `{"lang": {"$in": ["en", "de"]}}` | A filter as in Python, whose types are taken as written |

A command says so if no document has a condition's field, or if the field holds another kind of value, such as
`$12.50` for `price>10`. Every document would then pass `!=`, so `delete` refuses that.

## Weighting

`--tf`, `--idf`, `--norm`, `--min-df` and `--max-df` each replace one field of the index's saved weighting,
for that run. With `add` and `daemon` they set what a new index saves.
"""
# An option that so many commands describe alike is described once.
SHARED_FROM = 3


def context_of(name):
    root = click.Context(main, info_name="streamidx", terminal_width=100, **main.context_settings)
    return click.Context(main.get_command(root, name), root, name)


def help_of(name):
    return context_of(name).get_help()


def options_of(name):
    """The flags and the help of each option that --help shows."""
    context = context_of(name)
    options = (one for one in context.command.params if isinstance(one, click.Option) and not one.hidden)
    return [option.get_help_record(context) for option in options]


def definitions(records):
    formatter = click.HelpFormatter(width=100)
    with formatter.indentation():
        formatter.write_dl(records)
    return formatter.getvalue()


def section(name, shared):
    text = help_of(name).partition("\nOptions:")[0]
    if own := [record for record in options_of(name) if record not in shared]:
        text += f"\nOptions:\n{definitions(own)}"
    flags = [record[0].split()[0].rstrip(",") for record in options_of(name) if record in shared]
    also = f"\nAlso the [shared options](#shared-options) `{' '.join(flags)}`.\n" if flags else ""
    return f"\n### {name}\n\n```text\n{text}```\n{also}"


def page():
    uses = Counter(record for name in COMMANDS for record in options_of(name))
    shared = [record for record, count in uses.items() if count >= SHARED_FROM]
    return "".join(
        [
            INTRODUCTION,
            "\n## Shared options\n\nEach command below names those that it takes.\n",
            f"\n```text\n{definitions(shared)}```\n",
            "\n## Commands\n\n| Command | What it does |\n|---|---|\n",
            *(f"| [{name}](#{name}) | {summary} |\n" for name, (_, summary) in COMMANDS.items()),
            *(section(name, shared) for name in COMMANDS),
        ]
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
