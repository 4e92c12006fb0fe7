import pytest

from exid_trainer.workbench.workspace import Workspace
from tests.trainer.workbench.folders import LOG, RULES


@pytest.fixture
def empty(tmp_path):
    return Workspace.at(tmp_path / "work")


@pytest.fixture
def workspace(empty):
    empty.add("a.rules", RULES)
    empty.add("log.csv", LOG)
    return empty
