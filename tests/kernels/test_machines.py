"""One source serves every CPU, and each compiles its own."""

import json
import os
import re
import subprocess
import sys

import llvmlite.binding as llvm
import numpy as np
import pytest

import bayeslie as bl
from bayeslie.inference.prepare import build_problem
from bayeslie.inference.trees.spr import SprProposal
from bayeslie.kernels.jit import CPU_FEATURES

MODELS = ["GTR", "12.12+I+G4", "HKY+R2", "MIX{GTR+G3,JC+G6}", "BH+G4"]
# LLVM lowers vectors of any length, so a machine can run the kernels of a wider one.
AT_WIDTH = """
import json, runpy, sys
from bayeslie.kernels import batches
batches.WIDEST = batches.SINGLE * int(sys.argv[2])
numbers = runpy.run_path(sys.argv[1])["numbers"]()
from bayeslie.kernels.exponentials import likelihood_into
print(json.dumps([numbers, *likelihood_into.inspect_llvm().values()]))
"""
CPUS = {
    1: ("aarch64-unknown-linux-gnu", "neoverse-n1", r"fmla\s+v\d+\.2d"),
    2: ("x86_64-unknown-linux-gnu", "haswell", r"vfmadd\w+pd.*ymm"),
    4: ("x86_64-unknown-linux-gnu", "znver4", r"vfmadd\w+pd.*zmm"),
}


def numbers():
    """Likelihoods and gradients, also on edges so long that they are squared. It checks a tree move too."""
    alignment, found = bl.datasets.primates(), []
    tree = bl.read_tree(
        "(" * 11 + alignment.taxa[0] + "".join(f",{name})" for name in alignment.taxa[1:]) + ";"
    )
    for model in MODELS:
        problem = build_problem(alignment, model, tree)
        for factor in (1, 30):
            values = problem.start.copy()
            values[next(each for each in problem.parameters if "length" in each.name).slots] *= factor
            found += [each.tolist() for each in map(np.ravel, problem.evaluate(values, problem.counts))]
    problem = build_problem(alignment.variable_sites(), "HKY+G3+ASC", tree)
    proposal = SprProposal(problem)
    one, other = (proposal.table.of(problem.sites.tree, problem.start.copy()) for _ in range(2))
    other.values[proposal.table.lengths] *= 1.5
    proposal.prepare(one)
    renumbered = proposal.topologies.with_parents(one.parent)
    exact = renumbered.log_likelihood(other.values) - renumbered.log_likelihood(one.values)
    assert proposal.value(other) - proposal.value(one) == pytest.approx(exact, abs=1e-7)
    return found


def assembly(code, triple, cpu):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine, module = llvm.Target.from_triple(triple).create_target_machine(cpu), llvm.parse_assembly(code)
    module.triple, module.data_layout = triple, str(machine.target_data)
    return machine.emit_assembly(module)


# Each compiles the kernels afresh, so only the widest runs every day.
@pytest.mark.parametrize(
    "width", [pytest.param(each, marks=[pytest.mark.slow] * (each < 4)) for each in CPUS]
)
def test_every_width_gives_the_same_and_has_its_cpus_vectors(width, tmp_path):
    command = [sys.executable, "-c", AT_WIDTH, __file__, str(width)]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    found, code = json.loads(
        subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    )
    for theirs, ours in zip(found, numbers(), strict=True):
        np.testing.assert_allclose(theirs, ours, rtol=1e-9, atol=1e-8)
    triple, cpu, instruction = CPUS[width]
    passes = re.findall(
        r"^_ZN\w+(?:pre|post)_order\w+:.*?^\.Lfunc_end", assembly(code, triple, cpu), re.M | re.S
    )
    assert max(len(re.findall(instruction, each)) for each in passes) >= 32
    assert not re.search(r"fmadd\s+d\d|vfmadd\w+sd", "".join(passes))


def test_a_cache_serves_only_the_cpu_that_made_it(tmp_path):
    program = "import numpy, bayeslie.kernels.generators as g; g.rate_matrix(numpy.ones(20))"

    def compiles(**variables):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), **variables}
        done = subprocess.run(
            [sys.executable, "-c", program], env=environment, capture_output=True, check=True
        )
        return b"compiling" in done.stderr

    fewer = ",".join(CPU_FEATURES).replace("+avx2", "-avx2").replace("+crc", "-crc")
    others = [{}, {"NUMBA_CPU_NAME": "generic"}, {"NUMBA_CPU_FEATURES": fewer}]
    assert [compiles(**each) for each in 2 * others] == [True] * 3 + [False] * 3
    # An index that they shared could be crossed by two machines that write at once.
    assert len(list(tmp_path.rglob("*.nbi"))) == 3
