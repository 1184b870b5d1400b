"""Imports point one way, importing is cheap, and compiled code is never stale."""

import ast
import os
import subprocess
import sys
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

import netchoice

PACKAGE = Path(netchoice.__file__).parent

#: A layer imports only from itself and from those before it. "_" is the private top-level modules.
LAYERS = [
    *("_", "network", "features", "formula", "choices", "likelihood", "optimize", "data"),
    *("simulate", "families", "inference", "models", "analysis", "__init__", "cli", "__main__"),
]

MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


@cache
def imports(module):
    """The modules that `module` imports, at any depth of its code."""
    path, found = MODULES[module], set()
    package = ".".join(path.parent.relative_to(PACKAGE.parent).parts)
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            names = (f"{base}.{alias.name}" for alias in node.names)
            found |= {name if name in MODULES else base for name in names}
    return found


def rank(module):
    layer = [*module.split("."), "__init__"][1]
    layer = "_" if layer.startswith("_") and not layer.startswith("__") else layer
    assert layer in LAYERS, f"{module} has no place in LAYERS"
    return LAYERS.index(layer)


def run_python(code, **options):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_imports_follow_the_order_of_the_layers():
    edges = [(module, other) for module in MODULES for other in imports(module) if other in MODULES]
    assert ("netchoice.__main__", "netchoice.cli") in edges
    assert [(module, other) for module, other in edges if rank(other) > rank(module)] == []


def test_the_likelihood_needs_neither_pandas_nor_statsmodels():
    reached = {module for module in MODULES if module.startswith("netchoice.likelihood")}
    while more := {name for m in reached & set(MODULES) for name in imports(m)} - reached:
        reached |= more
    libraries = {name.split(".")[0] for name in reached}
    assert "numba" in libraries
    assert not libraries & {"pandas", "statsmodels"}


def test_importing_loads_no_extra_and_compiles_nothing():
    # pandas loads pyarrow wherever it can, so that one is made to be absent.
    code = """
import gc, sys
sys.modules["pyarrow"] = None
import netchoice, netchoice.cli
from numba.core.dispatcher import Dispatcher

extras = {"matplotlib", "dask", "distributed", "networkx"} & set(sys.modules)
assert not extras, extras
kernels = [item for item in gc.get_objects() if issubclass(type(item), Dispatcher)]
kernels = [k for k in kernels if k.py_func.__module__.startswith("netchoice")]
assert kernels
print(*(k.py_func.__name__ for k in kernels if k.signatures))
"""
    assert run_python(code) == []


def test_an_edit_to_a_callee_in_another_file_renews_the_cache(tmp_path):
    def write(name, body, callee=None):
        first = f"from {callee} import {callee}\n" if callee else ""
        text = f"{first}from netchoice._kernel import kernel\n@kernel\ndef {name}(x):\n    {body}\n"
        (tmp_path / f"{name}.py").write_text(text)

    def value_and_cache_hits():
        code = "from outer import outer; print(outer(1), sum(outer.stats.cache_hits.values()))"
        # Python's own cache of bytecode can miss an edit within the same second.
        env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
        return run_python(code, cwd=tmp_path, env=env)

    write("inner", "return x + 1")
    write("middle", "return 10 * inner(x)", "inner")
    write("outer", "return middle(x) + 3", "middle")
    assert value_and_cache_hits() == ["23", "0"]
    assert value_and_cache_hits() == ["23", "1"]
    write("inner", "return x + 2")
    assert value_and_cache_hits() == ["33", "0"]
