import graphlib

import grimp


def test_no_modules_import_each_other_in_a_cycle():
    """Unlike import-linter's contract for siblings, this also sees a cycle through a folder's `__init__`."""
    graph = grimp.build_graph("bayeslie", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    graphlib.TopologicalSorter(imports).prepare()
