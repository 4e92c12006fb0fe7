from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from exid_rules.cli import main
from tests.support.paths import SHARED

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def shared():
    if not (SHARED / "bench").is_dir():
        pytest.skip("the benchmark data is not in ../shared")
    return SHARED


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file in a scratch folder, which becomes the working one."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return Path(name)

    return write


@pytest.fixture
def cli(write):
    """Runs a command in the scratch folder, and checks its exit status."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
