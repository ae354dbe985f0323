"""Progress bars, which show in a terminal and in Jupyter and are silent in a pipe."""

import sys

from tqdm import tqdm
from tqdm.std import TqdmDefaultWriteLock


class _Bar(tqdm):
    # The default lock is shared among processes, for which Python starts one that holds stderr open.
    _lock = TqdmDefaultWriteLock.th_lock


def is_watched() -> bool:
    """The stream decides, as a script that has merely imported Jupyter's kernel may be writing to a log."""
    is_notebook = type(sys.stderr).__module__.startswith("ipykernel.")
    return is_notebook or (sys.stderr is not None and sys.stderr.isatty())


def progress(total: int, title: str, unit: str, wanted: bool) -> tqdm:
    return _Bar(
        total=total, desc=title, unit=f" {unit}", disable=not (wanted and is_watched()), mininterval=0.25
    )


def silent() -> tqdm:
    return _Bar(disable=True)
