import numpy as np
import pytest
import twin

import bayeslie as bl
from bayeslie.inference.trees.constraints import Constraints
from bayeslie.likelihood.inputs import Inputs


def random_case(seed, n_taxa=12):
    """An alignment, and a constraint with polytomies and an outgroup that one tree has."""
    generator = np.random.default_rng(seed)
    hidden, truth = (twin.random_tree(generator, n_taxa) for _ in range(2))
    alignment = bl.simulate(truth, 200, rate_matrix=1 - np.eye(4), random_seed=seed)
    kept = hidden.pruned_to(generator.permutation(hidden.taxa)[: generator.integers(6, n_taxa + 1)].tolist())
    texts = list(kept.taxa)
    for children in kept.children[len(texts) :]:
        inside = ",".join(texts[child] for child in children)
        texts.append(f"({inside})" if len(children) == 2 and generator.random() < 0.7 else inside)
    outgroup = list(hidden.clades[generator.integers(hidden.n_edges)]) if seed % 3 else None
    return alignment, bl.read_tree(f"({texts[-1]});"), outgroup


def has_splits(tree, constraint):
    n_taxa = len(constraint.taxa)
    wanted = {split for split in constraint.splits if 1 < split.bit_count() < n_taxa - 1}
    return wanted <= set(tree.pruned_to(constraint.taxa).splits)


@pytest.mark.parametrize("seed", range(40))
def test_any_tree_can_be_made_to_conform(seed):
    alignment, constraint, outgroup = random_case(seed)
    inputs = Inputs(alignment, None, None)
    inputs.outgroup = outgroup
    if has_splits(bl.read_tree(f"({','.join(alignment.taxa)});"), constraint):
        with pytest.raises(bl.InputError, match="holds no split"):
            Constraints.of(inputs, constraint)
        return
    constraints = Constraints.of(inputs, constraint)
    tree = constraints.imposed_on(inputs.tree)
    assert has_splits(tree, constraint)
    assert constraints.allows(tree)
    assert tree.unrooted().n_edges == 2 * alignment.n_taxa - 3
    assert outgroup is None or set(outgroup) in map(set, tree.rooted_on(outgroup).clades)
    assert outgroup or constraints.allows(inputs.tree) == has_splits(inputs.tree, constraint)
