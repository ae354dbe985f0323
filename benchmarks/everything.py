"""Every public function, plain `pm.sample` and every command, on a small and a large alignment.

Each has a process of its own, with compiled code on disk. The cold time runs from after the inputs are
loaded, so it includes the function's own imports; the warm time is of a second call. A command's time is its
whole process. All are CPU times on one core. `python everything.py small loo,waic` runs a few.
"""

import json
import shlex
import sys
import tempfile
from pathlib import Path

from common import Row, path, python

import bayeslie as bl

SIZES = {"small": "buttercups", "large": "ds7"}
# Inputs, each made only for a call that names it. Those that take long are made once and saved.
INPUTS = {
    "data": "bl.read_alignment(fasta)",
    "tree": "bl.read_tree(newick)",
    "rates": "[[-6, 1, 4, 1], [1, -6, 1, 4], [4, 1, -6, 1], [1, 4, 1, -6]]",
    "table": "bl.select(fasta, 'modeltest+G4', tree=newick)",
}
SAVED = {
    "posterior": "bl.sample(fasta, 'GTR+G4', tree=newick, random_seed=1)",
    "joint": "bl.fit_ml(fasta, 'BH+I', tree=newick)",
    "mixture": "bl.sample(fasta, 'MIX{HKY,HKY}+G4', tree=newick, draws=200, random_seed=1)",
    "result": "bl.compare(fasta, 'HKY+G4,RY8.8+G4', tree=newick, random_seed=1)",
    "trees": "bl.sample_trees(fasta, 'RY3.3b', draws=600, random_seed=1)",
}
RUN = "cores=1, random_seed=1"
CALLS = [
    *("read_alignment(fasta)", "read_tree(newick)", "read_trees(newick)", "read_partitions('codon', data)"),
    *("neighbour_joining(data)", "parse_model('RY8.8+G4')", "list_models()", "load_models(toml)"),
    *("submodels('12.12')", "supermodels('JC')", "equilibrium(rates)", "from_cartesian('K80', [0.5])"),
    *("to_cartesian('K80', rates)", "lie_closure('HKY')", "embeddability('8.8', 1)"),
    "log_likelihood(data, tree, rate_matrix=rates, gamma_shape=0.5)",
    "simulate(tree, data.n_sites, rate_matrix=rates, gamma_shape=0.5)",
    *("fit_ml(data, 'GTR+G4', tree=tree, cores=1)", "fit_ml(data, 'GTR+G4', cores=1)"),
    *("fit_ml(data, 'SBH+I2', tree=tree, cores=1)", "select(data, 'all', tree=tree, cores=1)"),
    *(
        "rank_summary({'one': table})",
        "for_each(bl.fit_ml, {1: data, 2: data}, model='HKY', tree=tree, cores=1)",
    ),
    *(f"sample(data, {model!r}, tree=tree, {RUN})" for model in ("GTR+G4", "RY8.8+I+G4", "SBH+I")),
    "fit_ml(data, 'MIX{HKY,HKY}+G4', tree=tree, cores=1)",
    *(f"sample(data, {model!r}, tree=tree, {RUN})" for model in ("MIX{HKY,HKY}+G4", "BH+G4")),
    *("component_probabilities(mixture)", "relabel(mixture)"),
    "build_model(data, 'GTR+G4', tree=tree)",
    f"compare(data, 'HKY+G4,RY8.8+G4', tree=tree, {RUN})",
    *(f"{name}(posterior)" for name in ("loo", "waic", "add_log_likelihood", "evidence")),
    *("predictive_checks(posterior)", "ancestral(posterior)", "edge_table(joint)", "symmetry_tests(data)"),
    f"likelihood_ratio_tests(data, 'GTR+I,RBH+I', tree=tree, replicates=19, site_model=None, {RUN})",
    "find_shifts(data, 'HKY+G4', tree=tree, site_model=None)",
    "sample_shifts(data, 'HKY+G4', tree=tree, site_model=None, draws=500, random_seed=1)",
    f"root_posterior(data, 'HKY+f0', tree=tree, site_model=None, {RUN})",
    *("search_tree(data, cores=1)", f"sample_trees(data, 'GTR+G4', draws=600, {RUN})"),
    "tree_tests(data, [tree, bl.neighbour_joining(data)])",
    *(f"{name}(trees)" for name in ("posterior_trees", "split_support", "consensus_tree", "mcc_tree")),
    *("credible_trees(trees)", "edge_support(trees, tree)", "root_support(trees)"),
    *(
        "save(result, 'a.nc', overwrite=True)",
        "load('result.nc')",
        "export(posterior, 'a.log', overwrite=True)",
    ),
    *(f"plot_{name}(result).savefig('a.png')" for name in ("comparison", "nesting", "elpd_differences")),
    *(f"plot_{name}(posterior).savefig('a.png')" for name in ("rate_matrix", "tree", "checks")),
    *("plot_symmetry(data).savefig('a.png')", "report(result, 'a.html', overwrite=True)"),
]
PLAIN_PYMC = f"pm.sample(model=bl.build_model(data, 'GTR+G4', tree=tree), chains=2, progressbar=False, {RUN})"
ON_TREE = "{fasta} --tree {newick} --cores 1"
COMMANDS = [
    *("--help", "models", "symmetry {fasta}", f"fit {ON_TREE}", f"select {ON_TREE} --models all"),
    *(f"sample {ON_TREE} --seed 1", f"lrt {ON_TREE} --models GTR+I,RBH+I --replicates 19 --seed 1"),
    *(f"{name} {ON_TREE} --models HKY+G4,RY8.8+G4 --seed 1 --overwrite" for name in ("compare", "report")),
    "tree {fasta} --ml --cores 1",
]
PROGRAM = """
import contextlib, json, pathlib, time, warnings
import bayeslie as bl
warnings.simplefilter("ignore")
{setup}
times = []
for _ in range({n_calls}):
    start = time.process_time()
    with contextlib.suppress(SystemExit):
        {statement}
    times.append(time.process_time() - start)
    if times[0] > 30:
        break
peak = int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e6
print("\\n" + json.dumps([times, peak]))
"""


def measure(statement, files, folder, n_calls=2):
    """The process, the time of each call, and the peak memory in GB. A long call is not repeated."""
    setup = [f"{name} = {value!r}" for name, value in files.items()]
    names = compile(statement, "", "exec").co_names
    for name in SAVED:
        if name in names or f"'{name}.nc'" in statement:
            if not Path(folder, f"{name}.nc").exists():
                measure(f"bl.save({SAVED[name]}, str({name!r}) + '.nc')", files, folder, 1)
            setup += [f"{name} = bl.load('{name}.nc')"] * (name in names)
    setup += [f"{name} = {source}" for name, source in INPUTS.items() if name in names]
    process = python(PROGRAM.format(setup="\n".join(setup), statement=statement, n_calls=n_calls), cwd=folder)
    return process, *json.loads(next(line for line in process.output.splitlines() if line.startswith("[[")))


def rows(sizes="small,large", only=""):
    functions = {name for name in bl.__all__ if name.islower() and callable(getattr(bl, name))}
    assert functions == {call.split("(")[0] for call in CALLS}, "a public function has no benchmark"
    statements = [*(f"bl.{call}" for call in CALLS), f"import pymc as pm; {PLAIN_PYMC}"]
    for size in sizes.split(","):
        files = {"fasta": str(path(f"{SIZES[size]}.fasta")), "newick": str(path(f"{SIZES[size]}.nwk"))}
        files["toml"] = str(Path(__file__).resolve().parents[1] / "models/lie_markov.toml")
        with tempfile.TemporaryDirectory() as folder:
            for statement in statements:
                if any(part in statement for part in only.split(",")):
                    _, (cold, *warm), peak = measure(statement, files, folder)
                    again = f"{warm[0]:.3g} s warm, " if warm else ""
                    yield Row(f"{size}: {statement}: {again}{peak:.2f} GB; cold", cold)
            for command in COMMANDS:
                if any(part in f"bayeslie {command}" for part in only.split(",")):
                    arguments = [word.format(**files) for word in shlex.split(command)]
                    statement = f"import bayeslie.cli; assert bayeslie.cli.main({arguments}) != 2"
                    process, _, peak = measure(statement, files, folder, 1)
                    yield Row(f"{size}: bayeslie {command.split()[0]}: {peak:.2f} GB", process.cpu_seconds)


if __name__ == "__main__":
    for row in rows(*sys.argv[1:]):
        print(row, flush=True)
