"""The ``bayeslie`` command. It only parses, calls the public API and writes."""

import contextlib
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bayeslie as bl
from bayeslie.cli.commands import Output
from bayeslie.cli.parser import make_parser
from bayeslie.errors import ConvergenceWarning, InputError, InterruptedWarning
from bayeslie.results.storage import check_free

if TYPE_CHECKING:
    from distributed import Client

    from bayeslie.data import Alignment

BAD_INPUT, NOT_CONVERGED, INTERRUPTED, BROKEN_PIPE = 2, 3, 130, 141
_WRITERS = {".nc": "save", ".html": "report"}


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(make_parser().parse_args(arguments))
    categories = []

    def show(message: Warning | str, category: type[Warning], *_: object) -> None:
        categories.append(category)
        print(f"bayeslie: warning: {message}", file=sys.stderr)

    try:
        with warnings.catch_warnings(), contextlib.ExitStack() as stack:
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = show  # type: ignore[assignment]
            if "scheduler" in options:
                options["client"] = stack.enter_context(_connect(options.pop("scheduler")))
            _run(**options)
    except InputError as error:
        print(f"bayeslie: error: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    if InterruptedWarning in categories:
        return INTERRUPTED
    return NOT_CONVERGED if ConvergenceWarning in categories else 0


def _run(
    run: Callable[..., Output],
    suffixes: tuple[str, ...],
    takes_model: bool,
    output: Sequence[str] = (),
    overwrite: bool = False,
    json: bool = False,
    **options: Any,
) -> None:
    if ".html" in suffixes and not any(Path(path).suffix.lower() == ".html" for path in output):
        output = [*output, "report.html"]
    targets = list({(target := check_free(path, overwrite)).resolve(): target for path in output}.values())
    if options.get("ml"):
        suffixes = tuple(each for each in suffixes if each not in (".log", ".trees"))
    inputs = [
        Path(options[name])
        for name in ("alignment", "tree", "start", "constraint", "partitions", "checkpoint")
        if name in options
    ]
    for target in targets:
        if target.suffix.lower() not in suffixes:
            raise InputError(f"{target} must end in one of {', '.join(suffixes)}.")
        if target.resolve() in [path.expanduser().resolve() for path in inputs]:
            raise InputError(f"{target} is also an input; choose another name.")
    if "alignment" in options:
        options["alignment"] = _alignment(options)
    if takes_model and "model" not in options:
        parts = (
            bl.read_partitions(options["partitions"], options["alignment"]) if "partitions" in options else {}
        )
        options["model"] = {name: part.model or "GTR+G4" for name, part in parts.items()} or "GTR+G4"
    if sharing := {name: options.pop(name) for name in ("link", "branch_lengths") if name in options}:
        if "partitions" not in options:
            raise InputError("--link and --branch-lengths say what parts share, so they need --partitions.")
        options["model"] = bl.Partitioned(options.pop("partitions"), options["model"], **sharing)
    result, lines = run(**options)
    try:
        for target in targets:
            getattr(bl, _WRITERS.get(target.suffix.lower(), "export"))(result, target, overwrite=overwrite)
    finally:
        if json:
            from bayeslie.results.export import to_json

            lines = [to_json(result).rstrip()]
        print(*lines, sep="\n", flush=True)


def _alignment(options: dict[str, Any]) -> "Alignment":
    source = options["alignment"]
    alignment = bl.datasets.primates() if source == "example:primates" else bl.read_alignment(source)
    if (
        "partitions" in options
        and options["partitions"] != "charsets"
        and {"codon_positions", "variable_sites"} & {*options}
    ):
        raise InputError(
            "--partitions counts the file's sites, so it cannot be used while some are left out."
        )
    if "codon_positions" in options:
        alignment = alignment.codon_positions(*options.pop("codon_positions"))
    return alignment.variable_sites() if options.pop("variable_sites", False) else alignment


def _connect(address: str) -> "Client":
    try:
        from distributed import Client

        return Client(address, timeout=10)
    except ImportError:
        raise InputError("--scheduler needs the extra 'dask' to be installed with bayeslie.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"There is no Dask scheduler at {address}: {error}") from None
