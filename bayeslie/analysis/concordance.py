"""Site concordance factors of any tree."""

import pandas as pd

from bayeslie.data import AlignmentSource, TreeSource, read_alignment, read_tree
from bayeslie.data.concordance import concordance_factors
from bayeslie.errors import check_count
from bayeslie.limits import check_limit
from bayeslie.seeds import Seed, make_generator


def site_concordance(
    alignment: AlignmentSource, tree: TreeSource, *, quartets: int = 100, random_seed: Seed = 0
) -> pd.DataFrame:
    """The proportion of the decisive sites that agree with each edge of a tree (Minh et al. 2020).

    It is the mean over so many `quartets` of taxa around the edge, as with IQ-TREE's `--scf`.

    Returns
    -------
    pandas.DataFrame
        A row for each edge, in the tree's order, with NaN at the tips. ``concordance`` and the two other
        pairings, ``discordance_1`` and the rarer ``discordance_2``, sum to the proportion of the quartets
        that have a decisive site. ``decisive_sites`` is their mean number for a quartet.
    """
    alignment, tree = read_alignment(alignment), read_tree(tree)
    check_limit("numbers in one result", 8 * check_count("quartets", quartets), "Take fewer quartets.")
    # A program that dropped the empty rows has made a tree without them.
    empty = set(alignment.empty_taxa if len(tree.taxa) < alignment.n_taxa else ())
    taxa = [name for name in alignment.taxa if name not in empty]
    tree.for_taxa(taxa)  # refuses other taxa
    factors = concordance_factors(alignment, tree, quartets, make_generator(random_seed))
    return pd.DataFrame(factors._asdict(), pd.Index(tree.edge_labels, name="edge"))
