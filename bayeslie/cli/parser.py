"""The subcommands and their options. An option that is not given keeps the default of the API."""

import argparse
from collections.abc import Callable
from typing import Any

from bayeslie.cli import commands


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


_OPTIONS: dict[str, dict[str, Any]] = {
    "alignment": {"help": "a FASTA, PHYLIP, NEXUS or Clustal file, or example:primates"},
    "set_name": {"nargs": "?", "metavar": "SET", "help": "lie, modeltest, all, joint or groupings"},
    "--codon-positions": {"type": int, "nargs": "+", "metavar": "N", "help": "keep only these, such as 1 2"},
    "--variable-sites": {"action": "store_true", "help": "keep only these, as +ASC needs"},
    "--tree": {"help": "a Newick or NEXUS file (default: estimate one)"},
    "--outgroup": {"type": _names, "metavar": "A,B,...", "help": "taxa on whose edge to root the tree"},
    "--partitions": {"help": "codon, charsets, or a RAxML or NEXUS file"},
    "--link": {
        "type": _names,
        "metavar": "A,B,...",
        "help": "what parts share: exchangeabilities, frequencies, site_rates",
    },
    "--branch-lengths": {
        "choices": ["linked", "scaled", "unlinked"],
        "help": "of the parts (default: scaled)",
    },
    "--model": {"help": "such as RY8.8+I+G4 (default: those in the partition file, else GTR+G4)"},
    "--models": {"metavar": "A,B,...", "help": "models, and sets such as lie or all (default: search)"},
    "--rates": {"type": _names, "metavar": "A,B,...", "help": 'variants of each model, such as ",+I,+G4"'},
    "--screen": {
        "action": argparse.BooleanOptionalAction,
        "help": "sample only the models that could matter",
    },
    "--blocks": {"type": int, "metavar": "N", "help": "leave out this many sites at a time"},
    "--criterion": {"choices": ["aic", "aicc", "bic"]},
    "--protocol": {"choices": ["woodhams"], "help": "follow Woodhams et al. (2015)"},
    "--replicates": {"type": int, "help": "of the bootstrap"},
    "--as-written": {"action": "store_true", "help": "do not enrich the site model"},
    "--no-merge": {"action": "store_false", "dest": "merge", "help": "keep every part apart"},
    "--start": {"help": "a tree to start from (default: neighbour joining)"},
    "--ml": {"action": "store_true", "help": "search by maximum likelihood in place of sampling"},
    "--exhaustive": {"action": "store_true", "help": "with --ml, fit every topology"},
    "--bootstrap": {"type": int, "metavar": "N", "help": "with --ml, the number of replicates"},
    "--ultrafast-bootstrap": {"type": int, "metavar": "N", "help": "with --ml, its replicates, such as 1000"},
    "--no-refine-bootstrap": {
        "action": "store_false",
        "dest": "refine_bootstrap",
        "help": "do not improve each ultrafast replicate's tree by NNI",
    },
    "--sh-alrt": {"type": int, "metavar": "N", "help": "with --ml, the replicates of SH-aLRT, such as 1000"},
    "--site-concordance": {"type": int, "metavar": "N", "help": "with --ml, quartets per edge, such as 100"},
    "--constraint": {"metavar": "FILE", "help": "a tree, perhaps of some taxa, whose splits must hold"},
    "--draws": {"type": int, "help": "for each chain (default: until converged)"},
    "--tune": {"type": int, "help": "warm-up draws for each chain"},
    "--chains": {"type": int},
    "--target-accept": {"type": float},
    "--seed": {"type": int, "dest": "random_seed", "metavar": "SEED", "help": "repeats a run exactly"},
    "--cores": {"type": int, "help": "default: all"},
    "--scheduler": {"metavar": "ADDRESS", "help": "run on this Dask cluster"},
    "--folder": {"help": "keep each finished fit here, and resume from it"},
    "--checkpoint": {"metavar": "FILE", "help": "keep the work so far here, and resume from it"},
    "--quiet": {"action": "store_false", "dest": "progressbar", "help": "show no progress"},
    "--json": {"action": "store_true", "help": "print JSON in place of text"},
    "--output": {"action": "append", "metavar": "FILE", "help": "also write this file; may be repeated"},
    "--overwrite": {"action": "store_true", "help": "let --output replace a file"},
}
_SITES = "alignment --codon-positions --variable-sites"
_DATA = f"{_SITES} --tree --outgroup"
_MODEL = "--partitions --link --branch-lengths --model"
_NUTS = "--draws --tune --chains --target-accept --seed --cores --quiet"
_SWEEP = "--partitions --models --rates --folder --scheduler"
_TABLES, _TREES = (".csv", ".json"), (".nwk", ".nex")
# Each with its options, and the suffixes of the files that it can write.
_COMMANDS: list[tuple[Callable[..., commands.Output], str, tuple[str, ...]]] = [
    (commands.compare, f"{_DATA} {_SWEEP} --screen --blocks {_NUTS}", (".nc", *_TABLES, *_TREES)),
    (commands.report, f"{_DATA} {_SWEEP} --screen --blocks {_NUTS}", (".html", ".nc", *_TABLES, *_TREES)),
    (commands.select, f"{_DATA} {_SWEEP} --criterion --protocol --cores --quiet", _TABLES),
    (
        commands.select_partitions,
        "alignment --tree --partitions --criterion --no-merge --quiet",
        (".part", ".nc", *_TABLES, *_TREES),
    ),
    (commands.fit, f"{_DATA} {_MODEL} --cores", (".nc", *_TABLES, *_TREES)),
    (
        commands.sample,
        f"{_DATA} {_MODEL} --checkpoint {_NUTS}",
        (".nc", *_TABLES, *_TREES, ".log"),
    ),
    (
        commands.tree,
        f"{_SITES} --start --outgroup --constraint {_MODEL} --ml --exhaustive --bootstrap "
        "--ultrafast-bootstrap --no-refine-bootstrap --sh-alrt --site-concordance "
        "--checkpoint --draws --tune --chains --seed --cores --quiet",
        (".nc", *_TABLES, *_TREES, ".log", ".trees"),
    ),
    (commands.symmetry, _SITES, _TABLES),
    (commands.lrt, f"{_DATA} --models --as-written --replicates --scheduler --cores --seed --quiet", _TABLES),
    (commands.models, "set_name", ()),
]


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bayeslie",
        description="Which model of DNA substitution does an alignment support, and how sure can you be?",
        epilog="The exit code is 0; 2 for bad input; 3 if a result has not converged; 130 after Ctrl-C.",
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for run, names, suffixes in _COMMANDS:
        command = subparsers.add_parser(
            run.__name__.replace("_", "-"),
            aliases=[run.__name__] * ("_" in run.__name__),
            help=run.__doc__,
            description=run.__doc__,
            epilog=f"An output's suffix chooses its format: {', '.join(suffixes)}." if suffixes else None,
            argument_default=argparse.SUPPRESS,
        )
        for name in [*names.split(), *("--json", "--output", "--overwrite") * bool(suffixes)]:
            command.add_argument(name, **_OPTIONS[name])
        command.set_defaults(run=run, suffixes=suffixes, takes_model="--model" in names.split())
    return parser
