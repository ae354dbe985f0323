"""The distinct patterns on which each step of pruning works, and where their rows are in memory."""

from typing import NamedTuple

import numpy as np

from bayeslie.kernels.jit import inlined, internal, threaded
from bayeslie.kernels.memory import item
from bayeslie.kernels.schedule import schedule

# Two sources come before the steps: the indicator vectors of the 16 state masks, and the root's distribution.
MASKS, ROOT, FIRST_STEP = range(3)
# What a block's table holds for each step.
(
    LEFT,  # the source with fewer rows
    RIGHT,
    EDGE,
    DOWNWARDS,
    SIZE,  # its number of rows
    PAIR,  # where they start in `pairs`
    ROW,  # where they start among the partial likelihoods
    SLOT,  # and in memory that later steps use again, so that it stays in the cache
    RUNS,  # how many of them come first, in runs that share a left row
    SEGMENT,  # if a segment that is computed twice ends here, its first step
    KEPT,  # whether a later segment takes its rows
    FIELDS,
) = range(12)
# A run multiplies its left row into the matrix once, which pays from about this length.
_SHORTEST_RUN = 6
# Patterns are pruned in blocks, which keeps the partial likelihoods in the cache. Narrow blocks would lose
# repeats, so the steps of a large tree are cut into segments instead. These share their memory, and the
# pre-order pass computes each again, which is faster than fetching it.
_BLOCK_CELLS, _SMALLEST_BLOCK, _LARGEST_BLOCK = 2**18, 2**10, 2**14
_MOST_ROWS, _SEGMENT_ROWS = 80_000, 40_000


class Plan(NamedTuple):
    """A tree and site patterns, laid out for `prune`."""

    steps: np.ndarray  # (block, step, FIELDS); the last step's SLOT is the end of all
    # (row,), in 16 bits each: the left and the right row that it multiplies; and the same again, but -1 at
    # the first use of one. In a run, the third is its length.
    pairs: np.ndarray
    # (pattern,), for each row of the last steps: 16 times its pattern's place in the block, plus the mask of
    # the bases that every taxon could have
    patterns: np.ndarray


@inlined
def unpacked(pair: int) -> tuple[int, int, int, int]:
    return pair & 0xFFFF, pair >> 16 & 0xFFFF, pair << 16 >> 48, pair >> 48


@inlined
def outside_run(pair: int) -> int:
    """With the left row in place of the length of its run."""
    return pair & ~(0xFFFF << 32) | (pair & 0xFFFF) << 32


@internal
def _sort_into_runs(pairs: np.ndarray, n_left: int, columns: np.ndarray, work: np.ndarray) -> int:
    """Put first, in runs, the rows whose left row is common, and return their number. `columns` follow."""
    counts, places, moved, before = work[0], work[1], work[2], work[3]
    for left in range(n_left):
        counts[left] = 0
    for row in range(len(pairs)):
        before[row] = pairs[row]
        counts[pairs[row] & 0xFFFF] += 1
    n_in_runs = 0
    for left in range(n_left):
        counts[left] *= counts[left] >= _SHORTEST_RUN
        places[left], n_in_runs = n_in_runs, n_in_runs + counts[left]
    places[n_left] = n_in_runs
    for row in range(len(pairs)):
        left = before[row] & 0xFFFF
        run = left if counts[left] else n_left
        moved[row], pairs[places[run]] = places[run], before[row] | counts[left] << 32
        places[run] += 1
    for column in range(len(columns)):
        columns[column] = item(moved, columns[column])
    return n_in_runs


@internal
def _mark_first_uses(pairs: np.ndarray, n_in_runs: int, n_left: int, n_right: int, work: np.ndarray) -> None:
    lefts, rights = work[0], work[1]
    for row in range(max(n_left, n_right)):
        lefts[row] = rights[row] = -1
    for row in range(len(pairs)):
        left, right, _, _ = unpacked(pairs[row])
        pairs[row] |= (lefts[left] & 0xFFFF) * (row >= n_in_runs) << 32 | rights[right] << 48
        lefts[left], rights[right] = left, right


@internal
def _cut_into_segments(table: np.ndarray) -> None:
    """Each ends where the fewest rows wait for a later step, once it is at least half full."""
    first, last = FIRST_STEP, len(table) - 1
    while table[last, PAIR] - table[first, PAIR] > _SEGMENT_ROWS:
        end, waiting, fewest = first, 0, np.inf
        for step in range(first, last):
            size = table[step + 1, PAIR] - table[first, PAIR]
            if size > _SEGMENT_ROWS:
                break
            waiting += table[step, SIZE]
            for source in (table[step, LEFT], table[step, RIGHT]):
                waiting -= table[source, SIZE] * (source >= first)
            if waiting <= fewest:
                end, fewest = step, waiting if 2 * size >= _SEGMENT_ROWS else np.inf
        # The last step is in the last segment, which is never computed again.
        table[end, SEGMENT], first = first * (end < last - 1), end + 1
    first = FIRST_STEP
    for step in range(FIRST_STEP, len(table)):
        for source in (table[step, LEFT], table[step, RIGHT]):
            table[source, KEPT] |= source < first
        first = step + 1 if table[step, SEGMENT] else first


@internal
def _assign_rows(table: np.ndarray) -> None:
    """Kept rows come first, then the room that all segments share, and then the last step's rows."""
    n_kept = 0
    for step in range(len(table)):
        table[step, ROW], n_kept = n_kept, n_kept + table[step, SIZE] * table[step, KEPT]
    row = end = n_kept
    for step in range(len(table) - 1):
        if not table[step, KEPT]:
            table[step, ROW], row = row, row + table[step, SIZE]
        end, row = max(end, row), n_kept if table[step, SEGMENT] else row
    table[-1, ROW] = end


@internal
def _assign_slots(table: np.ndarray, work: np.ndarray) -> None:
    """A step takes a slot that is free, and frees those of its sources. Before each is one spare row."""
    number, free, ends, n_free, n_slots = work[0], work[1], work[2], 0, 0
    for step in range(len(table)):
        if n_free == 0 or table[step, KEPT]:
            free[n_free], ends[n_slots] = n_slots, 0
            n_free, n_slots = n_free + 1, n_slots + 1
        n_free -= 1
        number[step] = free[n_free]
        ends[number[step]] = max(ends[number[step]], table[step, SIZE] * (step < len(table) - 1))
        for source in (table[step, LEFT], table[step, RIGHT]):
            if not table[source, KEPT]:
                free[n_free] = number[source]
                n_free += 1
    end = 0
    for slot in range(n_slots):
        free[slot], end = end + 1, end + 1 + ends[slot]
    for step in range(len(table)):
        table[step, SLOT] = free[number[step]] if step < len(table) - 1 else end


@threaded
def find_repeats(order: np.ndarray, patterns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The arrays of a plan, from a `schedule` and state masks shaped (taxon, pattern)."""
    n_taxa, n_patterns = patterns.shape
    n_steps = len(order)
    n_blocks = -(-n_patterns // min(max(_SMALLEST_BLOCK, _BLOCK_CELLS // n_taxa), _LARGEST_BLOCK))
    width = -(-n_patterns // n_blocks)
    n_buckets = 64
    while n_buckets < 2 * width:
        n_buckets *= 2
    buckets = np.full(n_buckets, -1)
    rows = np.empty((n_taxa + 2 + n_steps, width), np.int16)
    steps, work = (
        np.zeros((n_blocks, FIRST_STEP + n_steps, FIELDS), np.int32),
        np.empty((4, max(n_steps, width) + 16), np.int64),
    )
    # Room for the worst case; the pages of what stays unused are never touched.
    pairs = np.empty(((n_steps - n_taxa) * n_patterns + 16 * n_taxa * n_blocks), np.int64)
    constant, by_row = np.empty(width, np.uint8), np.empty(n_patterns, np.int32)
    used = 0
    for block in range(n_blocks):
        table, first, first_pair = steps[block], block * width, used
        size = min(width, n_patterns - first)
        table[MASKS, SIZE], table[ROOT, SIZE], table[MASKS, KEPT], table[ROOT, KEPT] = 16, 1, 1, 1
        for column in range(size):
            constant[column], rows[n_taxa, column], rows[n_taxa + 1, column] = 15, 15, 0
        for taxon in range(n_taxa):
            for column in range(size):
                rows[taxon, column] = patterns[taxon, first + column] & 15
                constant[column] &= patterns[taxon, first + column]
        for step in range(n_steps):
            own, left, right = table[FIRST_STEP + step], order[step, LEFT], order[step, RIGHT]
            if table[max(left - n_taxa, MASKS), SIZE] > table[max(right - n_taxa, MASKS), SIZE]:
                left, right = right, left
            own[LEFT], own[RIGHT] = max(left - n_taxa, MASKS), max(right - n_taxa, MASKS)
            start, out = used, rows[n_taxa + 2 + step]
            for column in range(size):
                one, other = np.int64(rows[left, column]), np.int64(rows[right, column])
                at, pair = (one * 2654435761 + other * 2246822519) >> 13 & (n_buckets - 1), one | other << 16
                while buckets[at] >= start and pairs[buckets[at]] != pair:
                    at = (at + 1) & (n_buckets - 1)
                # The last step keeps a row for every pattern, though two be the same.
                if buckets[at] < start or step == n_steps - 1:
                    buckets[at], pairs[used] = used, pair
                    used += 1
                out[column] = buckets[at] - start
            n_left, n_right = table[own[LEFT], SIZE], table[own[RIGHT], SIZE]
            if own[LEFT] != MASKS and used - start >= _SHORTEST_RUN:
                own[RUNS] = _sort_into_runs(pairs[start:used], n_left, out[:size], work)
            _mark_first_uses(pairs[start:used], own[RUNS], n_left, n_right, work)
            own[EDGE], own[DOWNWARDS] = order[step, EDGE], order[step, DOWNWARDS]
            own[SIZE], own[PAIR] = used - start, start
        for column in range(size):
            by_row[first + rows[-1, column]] = column << 4 | constant[column]
        if used - first_pair > _MOST_ROWS:
            _cut_into_segments(table)
        _assign_rows(table)
        _assign_slots(table, work)
    return steps, pairs[:used], by_row


def constant_sites(n_taxa: int) -> np.ndarray:
    return np.tile(np.array([1, 2, 4, 8], np.uint8), (n_taxa, 1))


def make_plan(parent: np.ndarray, patterns: np.ndarray) -> Plan:
    """Lay out state masks shaped (taxon, pattern) on the tree whose nodes have these parents."""
    return Plan(*find_repeats(schedule(parent, patterns), np.array(patterns, dtype=np.uint8, order="C")))
