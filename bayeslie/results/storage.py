"""Files that are written whole or not at all, and that carry a checksum."""

import contextlib
import hashlib
import importlib.metadata
import io
import json
import os
import shutil
import sys
import uuid
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayeslie.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

type PathLike = str | os.PathLike[str]

FORMAT = 2
_TRAILER = b"\nbayeslie sha256 "
_PROMISE = "sha256 of all before the last line"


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


def _write(pieces: Iterable[bytes], path: PathLike, overwrite: bool) -> None:
    """To a temporary file beside the target, which replaces it if all goes well."""
    target = check_free(path, overwrite).resolve()
    temporary = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        # A private file's content must not be open to others even for a moment.
        temporary.touch(0o600 if target.exists() else 0o666)
        with temporary.open("wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(check_free(target, overwrite))
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}.") from None
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def _read(path: PathLike) -> bytes:
    if not (source := Path(os.path.expanduser(path))).is_file():  # noqa: PTH111
        raise InputError(f"{path}: there is no such file.")
    try:
        return source.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None


@contextlib.contextmanager
def warn_if_unwritten(what: str) -> Iterator[None]:
    """A full disk must not cost the work that is still in memory."""
    try:
        yield
    except InputError as error:
        warnings.warn(f"The run goes on without its {what}: {error}", UserWarning, 3)


def write_text(text: str, path: PathLike, *, overwrite: bool) -> None:
    _write([text.encode()], path, overwrite)


def _checksum(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()


def write_json(plain: Mapping[str, object], path: PathLike) -> None:
    """With the checksum of its other entries."""
    checksum = _checksum(json.dumps(plain).encode())
    write_text(json.dumps({**plain, "checksum": checksum}) + "\n", path, overwrite=True)


def read_json(path: PathLike) -> dict[str, Any]:
    """What `write_json` wrote. Format 1 has no checksum."""
    content = _read(path)
    with contextlib.suppress(ValueError, RecursionError):
        plain = json.loads(content)
        if isinstance(plain, dict) and (
            "checksum" not in plain or plain.pop("checksum") == _checksum(json.dumps(plain).encode())
        ):
            return plain
    raise InputError(f"{path} is damaged.")


def _trailer(content: bytes | memoryview) -> bytes:
    """HDF5 ignores what follows the end that its header gives, so other programs still read the file."""
    return _TRAILER + _checksum(content).encode() + b"\n"


def _serialised(groups: "xr.DataTree") -> bytes:
    """In memory, as HDF5 crashes the process if a write to the disk fails."""
    # Under a Dask client, xarray would ask the cluster to lock the buffer, which fails.
    dask = sys.modules.get("dask")
    with dask.config.set(scheduler="synchronous") if dask else contextlib.nullcontext():
        groups.to_netcdf(buffer := io.BytesIO(), engine="h5netcdf")
    return buffer.getvalue()


def write_groups(groups: "xr.DataTree", kind: str, path: PathLike, *, overwrite: bool) -> None:
    check_free(path, overwrite)
    stamped = groups.copy()
    stamps = {"bayeslie_checksum": _PROMISE, "bayeslie_format": FORMAT, "bayeslie_kind": kind}
    # As the first attributes, they lie near the start of the file.
    stamped.attrs = stamps | groups.attrs | stamps
    stamped.attrs.setdefault("bayeslie_version", importlib.metadata.version("bayeslie"))
    content = _serialised(stamped)
    _write([content, _trailer(content)], path, overwrite)


def read_groups(path: PathLike) -> tuple[str, "xr.DataTree"]:
    """The kind of result in a file, and its groups, in memory."""
    import xarray as xr

    content, size = _read(path), len(_trailer(b""))
    damaged = InputError(f"{path} is damaged, or another program has changed it: it fails its checksum.")
    # HDF5 can hang on a damaged file, so the bytes come first. A file that was cut short has no trailer,
    # but still has the attribute that promises one.
    is_checked = content[-size:].startswith(_TRAILER) or _PROMISE.encode() in content
    if is_checked and content[-size:] != _trailer(memoryview(content)[:-size]):
        raise damaged
    try:
        with xr.open_datatree(io.BytesIO(content), engine="h5netcdf") as opened:
            groups = opened.load()
    except OSError, ValueError, KeyError, RuntimeError:
        raise InputError(f"{path} is not a netCDF file, or is damaged.") from None
    if not {"bayeslie_format", "bayeslie_kind"} <= {*groups.attrs}:
        raise InputError(f"{path} was not written by bayeslie.save.")
    if (number := groups.attrs.pop("bayeslie_format")) > FORMAT:
        raise InputError(
            f"{path} has the format of bayeslie {groups.attrs['bayeslie_version']}; upgrade to read it."
        )
    if number > 1 and not is_checked:
        raise damaged
    groups.attrs.pop("bayeslie_checksum", None)
    return groups.attrs.pop("bayeslie_kind"), groups
