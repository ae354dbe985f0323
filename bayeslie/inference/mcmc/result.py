"""The draws of NUTS as a result."""

from bayeslie.inference.mcmc.chains import STATISTICS
from bayeslie.inference.mcmc.convergence import diagnose_posterior
from bayeslie.inference.mcmc.driver import Diagnosed
from bayeslie.inference.runtime.states import Trace
from bayeslie.likelihood.problem import Problem
from bayeslie.results.labelled import BY_DRAW, assemble, labelled
from bayeslie.results.record import Record


def nuts_result(problem: Problem, trace: Trace, seed: int, prior_only: bool) -> Diagnosed:
    posterior = labelled(problem, problem.describe(trace["values"]), BY_DRAW)
    statistics = labelled(problem, {name: ((), trace[name]) for name in STATISTICS}, BY_DRAW)
    convergence = diagnose_posterior(problem, posterior, "nuts", trace["diverging"])
    record = Record.of(problem, "nuts", prior_only=prior_only)
    result = assemble(problem, posterior, statistics, convergence, record)
    result.attrs |= {"random_seed": seed}
    return Diagnosed(result, convergence.unmixed)
