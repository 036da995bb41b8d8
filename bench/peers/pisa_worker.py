"""PISA, as a script for its own environment: it needs pandas, which would slow other peers' start-up.

`pisa_worker.py FOLDER CORPUS` builds an index. `pisa_worker.py FOLDER` prints its version and variants,
then answers each line of [variant, queries] with the number of hits and the seconds spent in native code.
"""

import json
import os
import sys
import time

import pandas
import pyterrier_pisa


def main(folder: str, corpus: str | None = None) -> None:
    # PISA logs to standard output.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    index = pyterrier_pisa.PisaIndex(folder, text_field="text", stemmer="none", stops="none", threads=1)
    if corpus:
        with open(corpus, encoding="utf-8") as lines:
            index.index({"docno": str(n), "text": line} for n, line in enumerate(lines))
    variants = {
        algorithm + " quantised" * quantised: index.bm25(
            k1=1.2, b=0.75, num_results=10, query_algorithm=algorithm, precompute_impact=quantised
        )
        for algorithm in ("maxscore", "block_max_maxscore", "wand", "block_max_wand")
        for quantised in (False, True)
    }
    native, seconds = pyterrier_pisa._pisathon.retrieve, []

    def clocked(*arguments: object, **options: object) -> object:
        start = time.perf_counter()
        result = native(*arguments, **options)
        seconds.append(time.perf_counter() - start)
        return result

    pyterrier_pisa._pisathon.retrieve = clocked
    print(json.dumps([pyterrier_pisa.__version__, list(variants)]), file=replies)
    for line in sys.stdin:
        variant, queries = json.loads(line)
        frame = pandas.DataFrame({"qid": list(map(str, range(len(queries)))), "query": queries})
        hits = len(variants[variant].transform(frame))
        print(json.dumps([hits, seconds.pop()]), file=replies)


if __name__ == "__main__":
    main(*sys.argv[1:])
