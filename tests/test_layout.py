"""The shape of the source tree, which docs/architecture.md describes."""

from graphlib import TopologicalSorter

import grimp

from tests.support.paths import ROOT

PACKAGES = ROOT / "exid_rules", ROOT / "trainer" / "exid_trainer"


def modules(pattern):
    found = (path for package in PACKAGES for path in package.glob(pattern))
    return [path.name for path in found if not path.name.startswith("__")]


def test_no_module_lies_beside_the_packages():
    assert modules("*.py") == []


def test_no_imports_run_in_a_circle():
    names = (package.name for package in PACKAGES)
    graph = grimp.build_graph(*names, exclude_type_checking_imports=True, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len([*TopologicalSorter(imports).static_order()]) == len(imports) > 100
