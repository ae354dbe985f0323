"""Write api.md from the public names' signatures and docstrings."""

import functools
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import bayeslie as bl

PAGE = Path(__file__).with_name("api.md")
WITH_MEMBERS = ("Alignment", "Tree", "Fit", "Comparison")
SECTIONS = {
    "Data": ("data", "datasets"),
    "Models": ("catalogue", "likelihood", "pymc"),
    "Fitting and sampling": ("inference",),
    "Comparing and checking": ("comparison", "analysis"),
    "Results and pictures": ("results", "store", "plots", "reports"),
    "Errors": ("errors",),
}


def signature(value: Any) -> str:
    if not callable(value) or (inspect.isclass(value) and issubclass(value, BaseException)):
        return ""
    parameters = inspect.signature(value).parameters
    plain = [each.replace(annotation=each.empty) for name, each in parameters.items() if name != "self"]
    return str(inspect.Signature(plain))


def prose(value: Any) -> str:
    """A NumPy-style docstring as Markdown."""
    text = re.sub(r"^(\w+)\n-+\n", r"*\1*\n\n", inspect.getdoc(value) or "", flags=re.MULTILINE)
    text = re.sub(r"^(\w[^\n]*)\n    (?=\S)", r"- `\1`: ", text, flags=re.MULTILINE)
    return re.sub(r"\n    (?=\S)", " ", text)


def members(owner: type) -> Iterator[str]:
    for name, member in vars(owner).items():
        is_property = isinstance(member, property | functools.cached_property)
        if not name.startswith("_") and (is_property or inspect.isfunction(member)):
            yield f"- `.{name}{signature(member)}` {' '.join(prose(member).split())}".rstrip()


def page() -> str:
    public = {name: getattr(bl, name) for name in bl.__all__ if name != "datasets"}
    public["datasets.primates"] = bl.datasets.primates
    parts = ["# API reference", "`python docs/build_api.py` writes this page from the docstrings."]
    for title, folders in SECTIONS.items():
        parts.append(f"## {title}")
        for name, value in public.items():
            if value.__module__.split(".")[1] in folders:
                parts += [f"### {name}", f"`bl.{name}{signature(value)}`", prose(value)]
                parts += ["\n".join(members(value))] if name in WITH_MEMBERS else []
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
