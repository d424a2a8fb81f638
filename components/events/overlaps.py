"""Finds the rows that several files hold, as overlapping exports and compacted files do.

Equal rows are usually real repeats, also in different shards of one export. But two files overlap
where, over a stretch of time, one holds all of the other's rows. There a row counts as often as in
the file that has it most.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from intentrec.components.events.shuffle import Part
from intentrec.components.logs.parse import ROW_HASH, ParsedFile
from intentrec.components.runtime import files
from intentrec.components.runtime.workers import Workers

# So many distinct rows in a row are never shared by chance. A shorter stretch counts only if it is
# all of the time that both files cover.
_SURE_ROWS = 50
# Two files are compared only if one holds several neighbouring probes of the other. The probes are
# a file's first and last rows, and as many runs between them.
_PROBE_RUNS, _PROBES_IN_RUN = 8, 4


@dataclass(frozen=True)
class _File:
    parts: list[Part]
    rank: int  # Where files have a row equally often, the one of the highest rank keeps it.

    def rows(self) -> pd.DataFrame:
        """Each distinct row's `hash`, `time` and `count`, in order of time."""
        table = pa.concat_tables(files.read_table(path, first=3) for path, _ in self.parts)
        row, hashes = pd.factorize(table[ROW_HASH].to_numpy())
        time = np.empty(len(hashes), np.int64)
        time[row] = table["timestamp"].to_numpy()
        rows = pd.DataFrame({"hash": hashes, "time": time, "count": np.bincount(row)})
        return rows.take(np.argsort(time, kind="stable"))


def without_overlaps(
    parsed: list[ParsedFile], cache: str, workers: Workers, folder: str
) -> list[Part]:
    """Returns the parts of all the files, with each overlap's rows in one of them only.

    Args:
      parsed: the log's files.
      cache: the folder that holds their parts.
      workers: runs the tasks.
      folder: where to write the parts that lose rows.
    """
    parsed = sorted((f for f in parsed if f.rows), key=lambda file: (file.rows, file.fingerprint))
    parsed = list({file.fingerprint: file for file in parsed}.values())
    every = [
        _File([(files.join(cache, name), rows) for name, rows in file.parts], rank)
        for rank, file in enumerate(parsed)
    ]
    touching = [every[rank] for rank in _touching([file.span for file in parsed])]
    pairs = _pairs(touching, workers)
    tasks = [(every[rank], [every[other] for other in others]) for rank, others in pairs.items()]
    losses = defaultdict(list)
    for found in workers.map(partial(_compare, folder=folder), tasks):
        for rank, path in found:
            losses[rank].append(path)
    thinned = workers.map(partial(_thin, folder=folder), [(every[r], losses[r]) for r in losses])
    whole = [file.parts for file in every if file.rank not in losses]
    return [(path, rows) for parts in (*whole, *thinned) for path, rows in parts]


def _touching(spans: list[list[int]]) -> np.ndarray:
    """The files whose span of time meets another's."""
    first, last = np.reshape(spans, (-1, 2)).T
    begun, over = (
        np.searchsorted(np.sort(first), last, "right"),
        np.searchsorted(np.sort(last), first),
    )
    return np.flatnonzero(begun - over > 1)


def _pairs(some: list[_File], workers: Workers) -> dict[int, set[int]]:
    """For each file, the files of lower rank that it may overlap."""
    runs = [
        (file.rank, run)
        for file, own in zip(some, workers.map(_probes, some), strict=True)
        for run in own
    ]
    probes = np.array([run for _, run in runs], np.uint64).reshape(-1, _PROBES_IN_RUN)
    run, distinct = pd.factorize(probes.ravel())
    held = partial(_held_runs, distinct=pd.Index(distinct), runs=run.reshape(probes.shape))
    pairs = defaultdict(set)
    for file, found in zip(some, workers.map(held, some), strict=True):
        for other in {runs[run][0] for run in found} - {file.rank}:
            pairs[max(file.rank, other)].add(min(file.rank, other))
    return pairs


def _probes(file: _File) -> list[list[int]]:
    hashes = file.rows().hash.to_numpy()
    starts = np.unique(np.linspace(0, max(len(hashes) - _PROBES_IN_RUN, 0), _PROBE_RUNS, dtype=int))
    return hashes.take(starts[:, None] + np.arange(_PROBES_IN_RUN), mode="clip").tolist()


def _held_runs(file: _File, distinct: pd.Index, runs: np.ndarray) -> list[int]:
    is_held = np.zeros(len(distinct) + 1, bool)
    for path, _ in file.parts:
        is_held[distinct.get_indexer(files.read_table(path, first=1)[ROW_HASH].to_numpy())] = True
    some = np.flatnonzero(is_held[runs[:, 0]])
    return some[is_held[runs[some]].all(1)].tolist()


def _compare(task: tuple[_File, list[_File]], folder: str) -> list[tuple[int, str]]:
    """Returns the ranks of the files that lose rows, each with a file of those rows' hashes."""
    file, others = task
    own, losses = file.rows(), []
    for other in others:
        theirs = other.rows()
        times = own.time.to_numpy()
        first, last = max(times[0], theirs.time.iloc[0]), min(times[-1], theirs.time.iloc[-1])
        mine = own.iloc[times.searchsorted(first) : times.searchsorted(last, "right")]
        both = pd.merge(mine, theirs[theirs.time.between(first, last)], "outer", ["time", "hash"])
        ours, their = (both[name].fillna(0).to_numpy() for name in ("count_x", "count_y"))
        is_whole = their.sum() == theirs["count"].sum() and (their <= ours).all()
        is_shared, time = (ours > 0) & (their > 0), both.time.to_numpy()
        is_shared &= (
            is_whole
            | _within(time, their > ours, is_shared)
            | _within(time, ours > their, is_shared)
        )
        for loser, is_lost in ((other, their <= ours), (file, their > ours)):
            if (is_lost := is_lost & is_shared).any():
                path = files.join(folder, f"overlap-{file.rank}-{other.rank}-{loser.rank}")
                files.write_table(path, pa.table({ROW_HASH: both.hash[is_lost].to_numpy()}))
                losses.append((loser.rank, path))
    return losses


def _within(time: np.ndarray, is_extra: np.ndarray, is_shared: np.ndarray) -> np.ndarray:
    """Which rows lie in a stretch where one file has no extra row. All are in order of time.

    An export may be cut in the middle of an instant, so the instants that bound a stretch belong
    to it.
    """
    instant = np.cumsum(np.diff(time, prepend=time[0]) > 0)
    is_break = np.bincount(instant, is_extra) > 0
    stretch = np.cumsum(is_break)
    shared = np.bincount(stretch, np.bincount(instant, is_shared) * ~is_break)
    is_all = len(is_break) > 2 and not is_break[1:-1].any()
    is_inside = np.pad((shared[stretch] >= (1 if is_all else _SURE_ROWS)) & ~is_break, 1)
    return (is_inside[:-2] | is_inside[1:-1] | is_inside[2:])[instant]


def _thin(task: tuple[_File, list[str]], folder: str) -> list[Part]:
    file, paths = task
    lost, parts = pa.concat_tables(map(files.read_table, paths))[ROW_HASH].to_numpy(), []
    lost = pd.Index(pd.unique(lost))
    for number, (path, _) in enumerate(file.parts):
        table = files.read_table(path)
        if len(table := table.filter(lost.get_indexer(table[ROW_HASH].to_numpy()) < 0)):
            parts.append((files.join(folder, f"thinned-{file.rank}-{number}"), len(table)))
            files.write_table(parts[-1][0], table)
    return parts
