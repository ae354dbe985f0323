"""Run the named benchmarks, or all of them, and print a table for each."""

import argparse
import importlib

NAMES = [
    *("kernel", "sampling", "lie_sampling", "headline", "joint", "sweep", "startup", "reading"),
    *(
        "groupings",
        "simulations",
        "woodhams",
        "scale",
        "growth",
        "convergence",
        "million",
        "heterogeneous",
        "shifts",
    ),
    *("tree_search", "tree_sampling", "sensitivity", "variants", "mixtures", "everything"),
    *("selection", "false_claims", "screening"),
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    for name in parser.parse_args().names or NAMES:
        benchmark = importlib.import_module(name)
        print(f"\n{name}: {benchmark.__doc__}\n\n| | ours | peer | peer / ours |\n|---|---|---|---|")
        for row in benchmark.rows():
            print(row, flush=True)
