import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

ROOT = Path(__file__).parent.parent

# No test sees a real key, but for those that ask for `live_environment` under --live.
SDK_VARIABLES = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("ANTHROPIC_")}

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), derandomize=False, max_examples=5000)
settings.register_profile("unshrunk", settings.get_profile("quick"), phases=[Phase.explicit, Phase.generate])
settings.load_profile("quick")


def pytest_addoption(parser):
    group = parser.getgroup("live", "checks against the API's count_tokens endpoint")
    group.addoption("--live", action="store_true", help="run them, with the SDK's environment variables")
    group.addoption("--live-model", default="claude-opus-5-5", help="default: %(default)s")
    group.addoption("--live-budget", type=int, default=600, help="most requests to send (%(default)s)")
    group.addoption("--live-rules", help="a calibration file for the predictions")
    group.addoption(
        "--live-cases", type=Path, default=ROOT / "fixtures/live", help="where failures are saved"
    )


@pytest.fixture
def live_environment(request, monkeypatch):
    if not request.config.getoption("--live"):
        pytest.skip("calls the API's count_tokens endpoint: pass --live")
    for name, value in SDK_VARIABLES.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="session")
def shared():
    """The folder of real transcripts and recordings, which is not part of the repository."""
    folder = Path(os.environ.get("CTXSIM_DATA", ROOT.parent / "shared"))
    if not (folder / "transcripts").is_dir():
        pytest.skip("needs the real transcripts and recordings: set CTXSIM_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def fixtures():
    return ROOT / "fixtures"
