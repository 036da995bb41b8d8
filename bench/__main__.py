"""Run the benchmarks. A wrong answer or a crash exits 1; a missed target is only reported."""

import argparse
import importlib
import sys
import tempfile
import time
import traceback
from pathlib import Path

from bench import CACHE
from bench.harness import results
from bench.harness.discovery import Suite, discover
from bench.harness.trial import HEADINGS, Skipped, Trial, line


def main() -> int:
    suites = discover()
    parser = argparse.ArgumentParser(
        "python -m bench",
        description=__doc__,
        epilog="\n".join(f"{suite.name:<12} {suite.title}" for suite in suites.values()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="or `report`, to rewrite the docs' tables")
    parser.add_argument(
        "--corpus", nargs="+", choices=sorted({name for s in suites.values() for name in s.corpora if name})
    )
    parser.add_argument("--data", type=Path, metavar="DIR", help="the labelled sets; see docs/benchmarks.md")
    options = parser.parse_args()
    if options.suites == ["report"]:
        importlib.import_module("bench.harness.report").write(suites)
        return 0
    if unknown := set(options.suites) - set(suites):
        parser.error(f"no suite is named {', '.join(unknown)}")

    chosen = [suites[name] for name in options.suites] or [s for s in suites.values() if not s.by_name_only]
    failed = []
    for suite in chosen:
        start = time.perf_counter()
        print(f"\n{suite.name}: {suite.title}\n{line(HEADINGS)}", flush=True)
        for corpus in suite.corpora:
            if (not options.corpus or corpus in options.corpus) and not _attempt(suite, corpus, options.data):
                failed.append(f"{suite.name} {corpus}".strip())
        print(f"({time.perf_counter() - start:.0f} s)")
    if failed:
        print(f"\nFailed: {', '.join(failed)}", file=sys.stderr)
    return bool(failed)


def _attempt(suite: Suite, corpus: str, data: Path | None) -> bool:
    CACHE.mkdir(exist_ok=True)
    # Not the system's temporary folder: that may be in memory, where a durable commit is free.
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=CACHE) as scratch:
        trial = Trial(corpus, Path(scratch), data)
        try:
            importlib.import_module(f"bench.suites.{suite.name}").run(trial)
        except Skipped as reason:
            print(f"Skipped: {reason}")
        except Exception:
            traceback.print_exc()
            results.forget(suite.name, corpus)
            return False
        else:
            results.save(suite.name, trial)
    return True


if __name__ == "__main__":
    sys.exit(main())
