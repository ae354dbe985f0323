"""The report's account of what was done, read from the comparison itself."""

from collections.abc import Iterator

import numpy as np

import bayeslie as bl
from bayeslie.comparison.result import Comparison, Weights
from bayeslie.display import Html, tag
from bayeslie.likelihood.parameters import Parameter
from bayeslie.likelihood.priors import Prior
from bayeslie.plots.ranking import weight_name
from bayeslie.reports.sections import sites_of
from bayeslie.results.record import Sampler

# By the form in which the text cites them; those that it does are listed.
REFERENCES = {
    "Ababneh et al. 2006": "Matched-pairs tests of homogeneity with applications to homologous nucleotide "
    "sequences. Bioinformatics 22:1225-1231.",
    "Barry and Hartigan 1987": "Statistical analysis of hominoid molecular evolution. Statistical Science "
    "2:191-207.",
    "Bollback 2002": "Bayesian model adequacy and choice in phylogenetics. Molecular Biology and Evolution "
    "19:1171-1180.",
    "Bowker 1948": "A test for symmetry in contingency tables. Journal of the American Statistical "
    "Association 43:572-574.",
    "Hoffman and Gelman 2014": "The No-U-Turn Sampler: adaptively setting path lengths in Hamiltonian Monte "
    "Carlo. Journal of Machine Learning Research 15:1593-1623.",
    "Jayaswal et al. 2011": "Two stationary nonhomogeneous Markov models of nucleotide sequence evolution. "
    "Systematic Biology 60:74-86.",
    "Meng and Wong 1996": "Simulating ratios of normalizing constants via a simple identity: a theoretical "
    "exploration. Statistica Sinica 6:831-860.",
    "Pagel and Meade 2004": "A phylogenetic mixture model for detecting pattern-heterogeneity in gene "
    "sequence or character-state data. Systematic Biology 53:571-581.",
    "Stuart 1955": "A test for homogeneity of the marginal distributions in a two-way classification. "
    "Biometrika 42:412-416.",
    "Vehtari et al. 2017": "Practical Bayesian model evaluation using leave-one-out cross-validation and "
    "WAIC. Statistics and Computing 27:1413-1432.",
    "Vehtari et al. 2021": "Rank-normalization, folding, and localization: an improved R-hat for assessing "
    "convergence of MCMC. Bayesian Analysis 16(2).",
    "Vehtari et al. 2024": "Pareto smoothed importance sampling. Journal of Machine Learning Research "
    "25(72).",
    "Woodhams et al. 2015": "A new hierarchy of phylogenetic models consistent with heterogeneous "
    "substitution rates. Systematic Biology 64:638-650.",
    "Yang 1994": "Maximum likelihood phylogenetic estimation from DNA sequences with variable rates over "
    "sites: approximate methods. Journal of Molecular Evolution 39:306-314.",
    "Yao et al. 2018": "Using stacking to average Bayesian predictive distributions. Bayesian Analysis "
    "13(3).",
}
_SAMPLERS: dict[Sampler | None, str] = {
    "nuts": "nutpie's No-U-Turn Sampler (Hoffman and Gelman 2014)",
    "shifts": "Hamiltonian Monte Carlo with reversible jumps",
    "trees": "Hamiltonian Monte Carlo with moves of subtrees",
    "pymc": "PyMC",
}
_MOST_NUMBERS = 12


def _spelt(value: object) -> str:
    numbers = np.ravel(np.asarray(value))
    if len(numbers) > _MOST_NUMBERS:
        return f"{len(numbers)} given values"
    text = ", ".join(f"{each:g}" for each in numbers)
    return text if len(numbers) == 1 else f"[{text}]"


def _distribution(prior: Prior) -> str:
    return f"{prior.name}({', '.join(f'{key}={_spelt(each)}' for key, each in prior.parameters.items())})"


def _priors_of(parameter: Parameter) -> Iterator[tuple[str, str]]:
    name = parameter.key
    if parameter.prior is None:
        yield name, f"fixed at {_spelt(parameter.start)}"
    elif parameter.hyperparameter:
        yield name, f"symmetric Dirichlet(a={parameter.hyperparameter}) on each edge"
    elif parameter.total is not None:
        yield "tree_length", _distribution(parameter.total)
        yield name, f"{_distribution(parameter.prior)} on the proportions"
    else:
        is_restricted = name in ("relative_rates", "exchangeabilities")
        yield name, _distribution(parameter.prior) + " within the model's constraints" * is_restricted


def _priors(result: Comparison) -> str:
    """Each parameter's prior in the sampled models, which are named where they differ."""
    used: dict[str, dict[str, dict[str, None]]] = {}
    for label in result.fits:
        parameters = result.outcomes[label].problem.parameters
        for parameter in parameters:
            is_one_of_many = sum(each.key == parameter.key for each in parameters) > 1
            for name, prior in _priors_of(parameter):
                user = f"{label} ({parameter.name})" if is_one_of_many else label
                used.setdefault(name, {}).setdefault(prior, {})[user] = None
    clauses = []
    for name, priors in used.items():
        each = [prior + f" in {', '.join(users)}" * (len(priors) > 1) for prior, users in priors.items()]
        clauses.append(f"{name}, {' and '.join(each)}")
    return f"The priors, in the models that have each parameter, were: {'; '.join(clauses)}."


def _model_prior(result: Comparison) -> str:
    prior = result.prior.given
    is_even = np.allclose(prior, prior.iloc[0], rtol=1e-9, atol=0)
    if result.searched:
        return (
            "a prior of 0.5 on one process and 0.1 on each way in which lineages can differ, each of which "
            "was given the evidence of its best model"
        ) + ", times weights of our own" * (not is_even)
    if is_even:
        return "equal prior probabilities"
    proportions = ", ".join(f"{label} {prior[label]:.3g}" for label in result.fits)
    return f"unequal prior probabilities ({proportions})"


def _span(numbers: list[int]) -> str:
    return " to ".join(map(str, sorted({min(numbers), max(numbers)})))


def _models(result: Comparison) -> Iterator[str]:
    alignment = sites_of(result).alignment
    members = [each for model in result.models.values() for each in model.members]
    families = {model.substitution.family for model in members}
    version = next((each.attrs.get("bayeslie_version") for each in result.fits.values()), None)
    yield (
        f"We compared {len(set(result.models.values()))} models of DNA substitution on "
        f"{alignment.n_sites} sites of {alignment.n_taxa} taxa, with bayeslie {version or bl.__version__}."
    )
    if "lie" in families:
        yield "They included Lie Markov models (Woodhams et al. 2015)."
    if "joint" in families:
        yield "Some had a joint matrix on each edge (Barry and Hartigan 1987; Jayaswal et al. 2011)."
    if any(len(own.members) > 1 for model in result.models.values() for own in model.part_models):
        yield "In a mixture, each site evolved under one of several processes (Pagel and Meade 2004)."
    if any(model.has_gamma for model in members):
        yield "Under +G, rates across sites followed a discrete gamma distribution (Yang 1994)."
    origins = dict.fromkeys(str(each.problem.sites.origin) for each in result.outcomes.values())
    is_sampled = any(each.problem.sites.origin.is_sampled for each in result.outcomes.values())
    topology = "sampled" if is_sampled else "held fixed"
    yield f"The topology was {topology} (tree: {'; '.join(origins)})."
    yield "Pairs of sequences were tested for symmetry (Bowker 1948; Stuart 1955; Ababneh et al. 2006)."
    if n_tried := (result.table["status"] == "tried").sum():
        yield (
            "The models came from a search by BIC over substitution models, site models and lineages, which "
            f"passed over {n_tried} of them."
        )
    if n_screened := (result.table["status"] == "screened").sum():
        yield (
            f"Before sampling, maximum likelihood or a normal approximation to the posterior ruled out "
            f"{n_screened} of the candidates."
        )


def _inference(result: Comparison, weights: Weights) -> Iterator[str]:
    fits = list(result.fits.values())
    chains, draws = (_span([each["posterior"].sizes[dim] for each in fits]) for dim in ("chain", "draw"))
    yield _priors(result)
    used = dict.fromkeys(result.outcomes[label].recovered.record.sampler for label in result.fits)
    samplers = " or ".join(_SAMPLERS[each] for each in used)
    seeds = ", ".join(dict.fromkeys(str(each.attrs.get("random_seed", "not recorded")) for each in fits))
    yield (
        f"Posteriors were sampled by {samplers}, in {chains} chains of {draws} draws after warm-up (seed "
        f"{seeds}), and diagnosed by rank-normalised R-hat and effective sample size (Vehtari et al. 2021)."
    )
    if not result.table["converged"].any():
        yield "None converged, so no model was ranked."
        return
    blocks = next(iter(result.outcomes.values())).blocks
    unit = "one site" if blocks is None else f"one of {blocks.max() + 1} blocks of sites"
    yield (
        f"Those that converged were ranked by cross-validation that leaves out {unit} at a time, with "
        "Pareto-smoothed importance sampling (Vehtari et al. 2017; Vehtari et al. 2024), and given stacking "
        "weights (Yao et al. 2018)."
    )
    if result.table["refitted"].any():
        yield "Observations with a high Pareto k were scored by further runs that left them out."
    if result.table["probability"].notna().any():
        yield (
            "Posterior probabilities come from marginal likelihoods by bridge sampling (Meng and Wong 1996) "
            f"and {_model_prior(result)}."
        )
        if "trees" in used:
            yield "That of the commonest topology was multiplied by its prior over its posterior probability."
    kind = weight_name(result.weights(weights))
    yield (
        f"Estimates were averaged over models by {kind}, and adequacy was checked by posterior predictive "
        "simulation (Bollback 2002)."
    )


def methods(result: Comparison, weights: Weights) -> Iterator[Html]:
    text = " ".join([*_models(result), *(_inference(result, weights) if result.fits else ())])
    yield tag("p", text)
    yield tag("h3", "References")
    yield tag("ul", *(tag("li", f"{key}. {rest}") for key, rest in REFERENCES.items() if key in text))
