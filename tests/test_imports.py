"""No module imports itself through others, even inside a function or for its types alone."""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import ctxlab


def import_graph(package):
    """Maps each module of a package to those of the package that it imports."""
    files = {
        ".".join(file.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__"): file
        for file in package.rglob("*.py")
    }
    return {module: set(imported_by(file, files)) & files.keys() for module, file in files.items()}


def imported_by(file, modules):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in modules else node.module


def test_no_files_import_each_other():
    graph = import_graph(Path(ctxlab.__file__).parent)
    assert "ctxlab.importer.batches" in graph["ctxlab.importer.importer"]
    TopologicalSorter(graph).prepare()


def test_a_cycle_through_a_function_and_a_package_is_found(tmp_path):
    (package := tmp_path / "toy").mkdir()
    (package / "__init__.py").write_text("from toy import first")
    (package / "first.py").write_text("def later():\n    import toy.second")
    (package / "second.py").write_text("from toy import NAME")
    with pytest.raises(CycleError):
        TopologicalSorter(import_graph(package)).prepare()
