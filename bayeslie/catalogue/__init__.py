"""The substitution models defined in ``models/``, and the strings that name them."""

from bayeslie.catalogue.cone import OFF_DIAGONAL
from bayeslie.catalogue.model import Model
from bayeslie.catalogue.registry import list_models, load_models
from bayeslie.catalogue.strings import expand_models, parse_model
from bayeslie.catalogue.substitution import PAIRS, Substitution

__all__ = [
    "OFF_DIAGONAL",
    "PAIRS",
    "Model",
    "Substitution",
    "expand_models",
    "list_models",
    "load_models",
    "parse_model",
]
