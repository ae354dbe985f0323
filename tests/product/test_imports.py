import graphlib
import subprocess
import sys

import grimp


def test_no_modules_import_each_other_in_a_cycle():
    """Unlike import-linter's contract for siblings, this also sees a cycle through a folder's `__init__`."""
    graph = grimp.build_graph("bayeslie", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    graphlib.TopologicalSorter(imports).prepare()


def test_one_fit_from_the_shell_loads_no_tables_or_samplers():
    program = "import sys, bayeslie.cli; bayeslie.cli.main(['fit', 'example:primates']); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert "log-likelihood" in loaded
    assert not {"xarray", "pandas", "nutpie", "pymc", "scipy.optimize"} & {*loaded.split()}
