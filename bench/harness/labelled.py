"""The public labelled sets, and the measure of a classifier on them."""

import gzip
import json
from typing import NamedTuple

import numpy as np

from bench.harness.trial import Trial

SETS = {"sms-spam": "SMS spam", "r8": "R8", "thucnews-titles": "THUCNews titles"}


class Labelled(NamedTuple):
    texts: list[str]
    labels: list[str]


def load(trial: Trial, name: str, part: str) -> Labelled:
    lines = gzip.decompress((trial.dataset(name) / f"{part}.jsonl.gz").read_bytes()).splitlines()
    records = list(map(json.loads, lines))
    return Labelled([record["text"] for record in records], [record["label"] for record in records])


def macro_f1(truth: np.ndarray, predicted: np.ndarray) -> float:
    """Of classes numbered from 0, each of which is in `truth`. Quick enough to call for every candidate."""
    classes = truth.max() + 1
    right = np.bincount(truth[truth == predicted], minlength=classes)
    return float(np.mean(2 * right / (np.bincount(truth) + np.bincount(predicted, minlength=classes))))
