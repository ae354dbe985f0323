"""Results as groups of a netCDF file, which is written whole or not at all."""

import contextlib
import importlib.metadata
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from bayeslie.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

type PathLike = str | os.PathLike[str]

FORMAT = 1


def check_free(path: PathLike, overwrite: bool) -> Path:
    """Where a result may be written. Ask before the work that makes it."""
    target = Path(os.path.expanduser(path))  # noqa: PTH111  (pathlib raises for an unknown user)
    if target.is_dir():
        raise InputError(f"{path} is a folder; name a file.")
    if not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        raise InputError(f"{path} cannot be written: its folder does not exist, or is read-only.")
    if os.path.lexists(target) and not overwrite:
        raise InputError(f"{path} already exists. Choose another name, or ask to overwrite it.")
    return target


@contextlib.contextmanager
def atomically(path: PathLike, *, overwrite: bool) -> Iterator[Path]:
    """A temporary path beside the target, which replaces it if all goes well."""
    target = check_free(path, overwrite).resolve()
    temporary = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(check_free(target, overwrite))
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}.") from None
    finally:
        temporary.unlink(missing_ok=True)


def write_text(text: str, path: PathLike, *, overwrite: bool) -> None:
    with atomically(path, overwrite=overwrite) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


def write_groups(groups: "xr.DataTree", kind: str, path: PathLike, *, overwrite: bool) -> None:
    stamped = groups.copy()
    stamped.attrs |= {"bayeslie_format": FORMAT, "bayeslie_kind": kind}
    stamped.attrs.setdefault("bayeslie_version", importlib.metadata.version("bayeslie"))
    with atomically(path, overwrite=overwrite) as temporary:
        stamped.to_netcdf(temporary, engine="h5netcdf")


def read_groups(path: PathLike) -> tuple[str, "xr.DataTree"]:
    """The kind of result in a file, and its groups, in memory."""
    import xarray as xr

    if not Path(path).expanduser().is_file():
        raise InputError(f"{path}: there is no such file.")
    try:
        with xr.open_datatree(Path(path).expanduser(), engine="h5netcdf") as opened:
            groups = opened.load()
    except (OSError, ValueError, KeyError, RuntimeError):
        raise InputError(f"{path} is not a netCDF file, or is damaged.") from None
    if "bayeslie_format" not in groups.attrs:
        raise InputError(f"{path} was not written by bayeslie.save.")
    if groups.attrs.pop("bayeslie_format") > FORMAT:
        raise InputError(
            f"{path} has the format of bayeslie {groups.attrs['bayeslie_version']}; upgrade to read it."
        )
    return groups.attrs.pop("bayeslie_kind"), groups
