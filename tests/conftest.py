import gc
import os
import re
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


def pytest_collection_modifyitems(items):
    # The short tests go last, so that no process is left alone with a long one.
    items.sort(key=lambda item: item.nodeid.startswith("tests/rules/"))


def pytest_collection_finish():
    # Otherwise every full collection walks all that torch and the other libraries hold.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture
def shared():
    if not (SHARED / "bench").is_dir():
        pytest.skip("the benchmark data is not in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def chromium():
    from tests.support.browsing import Browser, has_chromium

    if not has_chromium():
        # CI installs them, so there their absence is a failure.
        (pytest.fail if os.environ.get("CI") else pytest.skip)("it needs chromium and chromedriver")
    with Browser() as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    """No page may log an error, such as a request that its content policy refused."""
    yield chromium
    logged = [entry["message"] for entry in chromium.get_log("browser")]
    chromium.get("about:blank")
    faults = [each for each in logged if not re.search("status of 400|CONNECTION_REFUSED", each)]
    assert not faults, "\n".join(faults)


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
