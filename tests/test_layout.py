"""The shape of the source tree, which docs/architecture.md describes."""

import subprocess
import sys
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
    graph = grimp.build_graph(*names, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len([*TopologicalSorter(imports).static_order()]) == len(imports) > 100


def test_default_training_imports_no_research_code(write):
    write("a.rules", "state x in [0, 9]\nactions a, b\nends if true\nif x > 4 -> a")
    rows = (f"{at % 10},{'ab'[at % 3 % 2]},{at % 7}\n" for at in range(60))
    write("log.csv", "x,action,reward\n" + "".join(rows))
    script = """import sys
from exid_rules.cli import main
main("train a.rules log.csv -o run --steps 5 --teacher-steps 5".split(), standalone_mode=False)
print(*sys.modules)"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    loaded = done.stdout.split()
    assert "exid_trainer.pipeline.auto" in loaded, done.stderr
    assert [name for name in loaded if name.startswith("exid_trainer.research")] == []
