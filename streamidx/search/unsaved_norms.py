"""Norm bounds for weights other than the saved ones, kept in memory and carried from commit to commit.

The first use costs a pass over the postings, and each later commit one over the terms.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamidx.arrays import F64, I64, U16, offsets
from streamidx.scoring.weighting import TF, Weighting
from streamidx.segments import norms
from streamidx.segments.norms import Norms
from streamidx.segments.reader import Reader
from streamidx.segments.segment import MEASURED_AT, SEQS, WEAR

_WEIGHTINGS_KEPT = 4
# Once this share of the terms has fallen, measuring is quicker than lowering.
_MOST_FALLEN = 1 / 8


class _Segment(NamedTuple):
    norms: Norms
    measured_at: int
    wear: int


class _Bounds(NamedTuple):
    """Never changed once made, so any read may start from any other's."""

    anchors: U16
    segments: dict[int, _Segment]  # by the address of their arrays


def unsaved_norms(reader: Reader, weighting: Weighting, weights: F64) -> tuple[U16, I64]:
    """All segments' norms, and for each segment its start in those and its exponent."""
    snapshot, tf, key = reader.snapshot, TF[weighting.tf], replace(weighting, norm=None)
    kept: dict[Weighting, _Bounds] = snapshot.lasting.get("norms", {})
    old = kept.get(key) or _Bounds(np.zeros(0, np.uint16), {})
    ids, documents = snapshot.manifest.ids, snapshot.statistics.documents
    anchors = np.zeros(ids, np.uint16)
    anchors[: len(old.anchors)] = old.anchors[:ids]
    # A term that has left falls too, to a weight of 0: a read of an older commit may still have it.
    falls = norms.reanchor(weights[:ids], np.ones(ids, np.int32), anchors, may_raise=True)

    addresses, records = snapshot.segments[:, SEQS].tolist(), snapshot.segments.copy()
    known = [old.segments.get(address) for address in addresses]
    records[:, MEASURED_AT] = [segment.measured_at if segment else 0 for segment in known]
    records[:, WEAR] = [segment.wear if segment else 0 for segment in known]
    is_stale = norms.is_stale(records, documents) | (len(falls.terms) > _MOST_FALLEN * ids)
    segments = [
        _Segment(norms.remeasure(reader, record, anchors.take, tf), documents, 0)
        if stale or not segment
        else segment
        for record, segment, stale in zip(records, known, is_stale, strict=True)
    ]
    carried = np.flatnonzero([segment is before for segment, before in zip(segments, known, strict=True)])
    for place, values, walked in norms.lowered(
        reader, records[carried], falls, tf, lambda place: segments[carried[place]].norms
    ):
        (_, exponent), measured_at, wear = segments[carried[place]]
        segments[carried[place]] = _Segment(Norms(values, exponent), measured_at, wear + walked)

    others = [item for item in kept.items() if item[0] != key][1 - _WEIGHTINGS_KEPT :]
    snapshot.lasting["norms"] = dict(
        [*others, (key, _Bounds(anchors, dict(zip(addresses, segments, strict=True))))]
    )
    arrays = [segment.norms.values for segment in segments]
    starts = offsets(np.array([len(array) for array in arrays], np.int64))[:-1]
    places = np.column_stack([starts, [segment.norms.exponent for segment in segments]]).astype(np.int64)
    return np.concatenate([np.zeros(0, np.uint16), *arrays]), places.ravel()
