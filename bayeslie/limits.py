"""Sizes past which work is refused before its memory is asked for."""

from bayeslie.errors import InputError

LIMITS = {
    "bytes in a file": 4 * 10**9,
    "taxa": 20_000,
    "taxa without a tree": 10_000,
    "taxa in a search for shifts": 200,
    "taxa in a search of trees": 10_000,
    "taxa in a sample of trees": 2000,
    "taxa in an exhaustive search": 8,
    "bytes of partial likelihoods in a search of trees": 4 * 10**9,
    "taxa in pairwise tests": 2000,
    "taxa times sites": 10**9,
    "taxa times rate classes": 500_000,
    "numbers in one result": 10**9,
}


def check_limit(what: str, size: float, remedy: str = "") -> None:
    if size > LIMITS[what]:
        raise InputError(f"{size:,.0f} {what} is past the limit of {LIMITS[what]:,}. {remedy}".strip())
