"""Random seeds as users give them."""

import numpy as np

from bayeslie.errors import check_count

type Seed = int | np.integer | np.random.Generator | None


def choose_seed(random_seed: Seed) -> int:
    """A whole number that repeats the run, from a seed, a NumPy generator or None."""
    if random_seed is None or isinstance(random_seed, np.random.Generator):
        return int(np.random.default_rng(random_seed).integers(2**32))
    return check_count("random_seed", random_seed, least=0, most=2**63 - 1)


def make_generator(random_seed: Seed) -> np.random.Generator:
    if isinstance(random_seed, np.random.Generator):
        return random_seed
    return np.random.default_rng(choose_seed(random_seed))
