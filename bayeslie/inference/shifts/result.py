"""Sampled shifts as a result."""

from bayeslie.inference.mcmc.convergence import diagnose_posterior
from bayeslie.inference.mcmc.driver import Diagnosed
from bayeslie.inference.runtime.states import Trace
from bayeslie.likelihood.backend import Named
from bayeslie.likelihood.label_switching import relabelled
from bayeslie.likelihood.problem import Problem
from bayeslie.results.labelled import BY_DRAW, assemble, labelled
from bayeslie.results.record import Record


def shifts_result(
    problem: Problem, trace: Trace, seed: int, p_no_shift: float, prior_only: bool
) -> Diagnosed:
    shifts: Named = {"shift": (("edge",), trace["shift"]), "n_shifts": ((), trace["shift"].sum(axis=-1))}
    posterior = labelled(problem, shifts | problem.describe(relabelled(problem, trace["values"])), BY_DRAW)
    convergence = diagnose_posterior(problem, posterior, "shifts")
    statistics = labelled(problem, {"lp": ((), trace["lp"])}, BY_DRAW)
    record = Record.of(problem, "shifts", prior_only=prior_only, p_no_shift=p_no_shift)
    result = assemble(problem, posterior, statistics, convergence, record)
    result.attrs |= {"random_seed": seed, "jumps": int(trace["n_jumps"][:, -1].sum())}
    return Diagnosed(result, convergence.unmixed)
