import contextlib
import importlib
import os
from concurrent.futures import ThreadPoolExecutor

import nbclient
import nbformat
import pytest

import bayeslie as bl

termios = pytest.importorskip("termios", reason="this system has no pseudo-terminals")


def drain(descriptor):
    chunks = []
    # A pseudo-terminal ends with an error.
    with contextlib.suppress(OSError):
        while chunk := os.read(descriptor, 4096):
            chunks.append(chunk)
    os.close(descriptor)
    return b"".join(chunks).decode()


@pytest.fixture
def written(small):
    """What sampling writes to a pipe or a terminal, given its two ends."""

    def run(reader, writer, **options):
        if os.isatty(writer):
            termios.tcsetwinsize(writer, (24, 100))
        with ThreadPoolExecutor(1) as pool:
            text = pool.submit(drain, reader)
            with (
                os.fdopen(writer, "w", encoding="utf-8") as stream,
                contextlib.redirect_stderr(stream),
                contextlib.redirect_stdout(stream),
            ):
                bl.sample(small[0], "JC", tree=small[1], draws=500, cores=1, random_seed=1, **options)
            return text.result()

    return run


def test_a_terminal_shows_progress_unless_asked_not_to(written):
    text = written(*os.openpty())
    assert "JC: 100%" in text
    assert "Converged" in text
    assert written(*os.openpty(), progressbar=False) == ""


def test_a_pipe_is_silent_even_if_jupyters_kernel_was_imported(written):
    importlib.import_module("ipykernel")
    assert written(*os.pipe()) == ""


def test_a_notebook_shows_progress():
    code = (
        "from bayeslie.progress import progress\nwith progress(1, 'JC', 'draws', True) as bar: bar.update()"
    )
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    assert "JC: 100%" in "".join(each.text for each in nbclient.execute(notebook).cells[0].outputs)
