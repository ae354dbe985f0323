"""An alignment of DNA sequences."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from bayeslie.data.alphabet import LETTERS, UNKNOWN, encode
from bayeslie.data.names import checked_taxa, listing, locate
from bayeslie.data.patterns import compress
from bayeslie.data.site_sets import SiteSets, checked_sites, codon_sites
from bayeslie.display import alignment_html, alignment_text, shortened
from bayeslie.errors import InputError, check_count

type Rows = Sequence[tuple[str, str]]

_FREQUENCY_FLOOR = 1e-4
_PREVIEW_TAXA, _PREVIEW_SITES = 12, 60


@dataclass(frozen=True, eq=False, init=False)
class Alignment:
    """Named sequences of equal length. Its arrays are read-only.

    `states` (n_taxa, n_sites) holds bit masks: A=1, C=2, G=4, T=8, their unions for the IUPAC
    ambiguity codes, and 15 for a gap or an unknown base.
    """

    taxa: tuple[str, ...]
    states: np.ndarray
    site_sets: SiteSets
    _gaps: np.ndarray | None  # a bit per cell; it only decides whether 15 is written as '-' or 'N'

    def __init__(self, taxa: Iterable[str], states: ArrayLike) -> None:
        taxa, states = checked_taxa(taxa), np.asarray(states)
        if states.ndim != 2 or len(states) != len(taxa) or not states.size:
            raise InputError(f"states need the shape ({len(taxa)}, n_sites), not empty; got {states.shape}")
        if states.dtype.kind not in "iu" or states.min() < 1 or states.max() > UNKNOWN:
            raise InputError("states must be integer bit masks from 1 to 15 (A=1, C=2, G=4, T=8)")
        self._adopt(taxa, np.array(states, np.uint8, order="C"), None, SiteSets())

    def _adopt(
        self, taxa: tuple[str, ...], states: np.ndarray, gaps: np.ndarray | None, site_sets: SiteSets
    ) -> "Alignment":
        """Take over arrays that are already valid and that nobody else holds, without a copy."""
        for array in (states, *site_sets.charsets.values()):
            array.flags.writeable = False
        vars(self).update(taxa=taxa, states=states, site_sets=site_sets, _gaps=gaps)
        return self

    @classmethod
    def from_rows(cls, rows: Rows, site_sets: SiteSets | None = None) -> "Alignment":
        """From pairs of a name and its IUPAC text, which holds no white space."""
        taxa = checked_taxa(name for name, _ in rows)
        if not any(sequence for _, sequence in rows):
            raise InputError("the alignment is empty: it has no sequence data")
        n_sites = Counter(len(sequence) for _, sequence in rows).most_common(1)[0][0]
        for name, sequence in rows:
            if len(sequence) != n_sites:
                encode(name, sequence)  # a stray character is the likelier cause, if there is one
                usual = next(other for other, text in rows if len(text) == n_sites)
                raise InputError(
                    f"the sequences are not aligned: {name!r} has length {len(sequence)}, "
                    f"but {usual!r} has length {n_sites}"
                )
        states = np.empty((len(rows), n_sites), np.uint8)
        gaps = np.empty((len(rows), (n_sites + 7) // 8), np.uint8)
        for row, (name, sequence) in enumerate(rows):
            codes = encode(name, sequence)
            np.bitwise_and(codes, UNKNOWN, out=states[row])
            gaps[row] = np.packbits(codes > UNKNOWN)
        return object.__new__(cls)._adopt(taxa, states, gaps, site_sets or SiteSets())

    def __repr__(self) -> str:
        notes = [f"; no data: {listing(self.empty_taxa)}"] if self.empty_taxa else []
        if groups := self.identical_taxa:
            notes.append(f"; identical: {listing(groups[0])}{', and other groups' if groups[1:] else ''}")
        return f"Alignment({self.n_taxa} taxa, {self.n_sites} sites{''.join(notes)})"

    def __str__(self) -> str:
        return alignment_text(repr(self), *self._preview())

    def _repr_html_(self) -> str:
        return alignment_html(repr(self), *self._preview())

    def _preview(self) -> tuple[dict[str, str], list[str]]:
        """The top left corner, and a note if there is more."""
        corner = self.take(self.taxa[:_PREVIEW_TAXA]).take_sites(range(min(self.n_sites, _PREVIEW_SITES)))
        note = f"The first {corner.n_sites} sites of {corner.n_taxa} taxa are shown."
        rows = dict(zip(shortened(corner.taxa), corner.sequences.values(), strict=True))
        return rows, [note] * (corner.states.shape != self.states.shape)

    @property
    def n_taxa(self) -> int:
        return len(self.taxa)

    @property
    def n_sites(self) -> int:
        return self.states.shape[1]

    @property
    def n_patterns(self) -> int:
        return len(self.counts)

    @cached_property
    def n_observed_sites(self) -> int:
        """The columns with any data: the sample size of BIC and AICc."""
        return self.n_sites - len(self.empty_sites)

    @property
    def empty_sites(self) -> np.ndarray:
        """The 0-based indices of the columns that hold only gaps and unknown bases."""
        return np.flatnonzero(self.states.min(axis=0) == UNKNOWN)

    @property
    def empty_taxa(self) -> tuple[str, ...]:
        """The taxa that have only gaps and unknown bases."""
        return tuple(self.taxa[row] for row in np.flatnonzero(self.states.min(axis=1) == UNKNOWN))

    @cached_property
    def identical_taxa(self) -> tuple[tuple[str, ...], ...]:
        """The groups of taxa that share one sequence, apart from the empty."""
        groups: dict[bytes, list[str]] = {}
        for name, row in zip(self.taxa, self.states, strict=True):
            if row.min() != UNKNOWN:
                groups.setdefault(row.tobytes(), []).append(name)
        return tuple(tuple(group) for group in groups.values() if len(group) > 1)

    @property
    def charsets(self) -> dict[str, np.ndarray]:
        """The 0-based sites of each charset of a NEXUS file. Raises `InputError` if one was faulty."""
        if self.site_sets.charset_fault:
            raise InputError(self.site_sets.charset_fault)
        return dict(self.site_sets.charsets)

    @cached_property
    def _compressed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        arrays = compress(self.states)
        for array in arrays:
            array.flags.writeable = False
        return arrays

    @property
    def patterns(self) -> np.ndarray:
        """The distinct columns (n_taxa, n_patterns), in order of first appearance."""
        return self._compressed[0]

    @property
    def counts(self) -> np.ndarray:
        """How many sites show each pattern (n_patterns,)."""
        return self._compressed[1]

    @property
    def site_pattern(self) -> np.ndarray:
        """Which pattern each site shows (n_sites,)."""
        return self._compressed[2]

    @property
    def sequences(self) -> dict[str, str]:
        """Each taxon's upper-case IUPAC text, with '-' for a gap and 'N' for an unknown base."""
        masks = self.states
        if self._gaps is not None:
            masks = masks * np.unpackbits(~self._gaps, axis=1, count=self.n_sites)
        table = LETTERS.encode().ljust(256)
        texts = (row.tobytes().translate(table).decode() for row in masks)
        return dict(zip(self.taxa, texts, strict=True))

    def empirical_frequencies(self) -> np.ndarray:
        """The proportions of A, C, G and T (4,).

        EM divides each ambiguity code among its bases, and unknown bases are ignored. Proportions are
        raised to 1e-4 and renormalised, so that an absent base leaves a model's likelihood finite.
        """
        totals = np.sum([np.bincount(row, self.counts, 16) for row in self.patterns], axis=0)
        seen = np.flatnonzero(totals[:UNKNOWN])
        frequencies = np.full(4, 0.25)
        if not len(seen):
            return frequencies
        allows = seen[:, None] >> np.arange(4) & 1
        weights = totals[seen] / totals[seen].sum()
        for _ in range(1000):
            previous, frequencies = frequencies, frequencies * (weights / (allows @ frequencies) @ allows)
            if np.abs(frequencies - previous).max() < 1e-14:
                break
        frequencies = np.maximum(frequencies, _FREQUENCY_FLOOR)
        return frequencies / frequencies.sum()

    def take(self, taxa: Iterable[str]) -> "Alignment":
        """The named rows, in the order given."""
        rows = locate(taxa, self.taxa, "alignment")
        if not rows:
            raise InputError("name at least one taxon to take")
        names = checked_taxa(self.taxa[row] for row in rows)
        gaps = None if self._gaps is None else self._gaps[rows]
        return object.__new__(Alignment)._adopt(names, self.states[rows], gaps, self.site_sets)

    def take_sites(self, sites: ArrayLike) -> "Alignment":
        """The columns at these 0-based indices, in the order given, or where a boolean mask is true."""
        sites = checked_sites(sites, self.n_sites)
        if not len(sites):
            raise InputError("choose at least one site to take")
        states, gaps = self.states.take(sites, axis=1), self._gaps
        if gaps is not None:
            gaps = np.packbits(np.unpackbits(gaps, axis=1).take(sites, axis=1), axis=1)
        return object.__new__(Alignment)._adopt(self.taxa, states, gaps, self.site_sets.take(sites))

    @property
    def constant_sites(self) -> np.ndarray:
        """The indices of the columns that have data, and in which every taxon could have the same base."""
        shared = np.bitwise_and.reduce(self.states)
        return np.flatnonzero((shared > 0) & (shared != UNKNOWN))

    def variable_sites(self) -> "Alignment":
        """Without the constant and the empty columns, as +ASC needs."""
        return self.take_sites(np.bitwise_and.reduce(self.states) == 0)

    def codon_positions(self, *positions: int) -> "Alignment":
        """The sites at these codon positions, 1 to 3, in the frame that starts at the first site."""
        if not positions:
            raise InputError("name at least one codon position, as in codon_positions(1, 2)")
        numbers = [check_count("a codon position", position, most=3) for position in positions]
        if len({*numbers}) < len(numbers):
            raise InputError(f"a codon position is named twice in {tuple(numbers)}")
        return self.take_sites(np.sort(np.concatenate([codon_sites(n, self.n_sites) for n in numbers])))

    def to_fasta(self) -> str:
        """FASTA text. Spaces in names become underscores, because a space would end the name."""
        names = checked_taxa("_".join(name.split()) for name in self.taxa)
        return "".join(f">{n}\n{text}\n" for n, text in zip(names, self.sequences.values(), strict=True))
