import pytest
from playwright.sync_api import expect

from tests.html.browser import CHROMIUM, launch


@pytest.fixture(scope="package")
def browser():
    if CHROMIUM is None:
        pytest.skip("needs a browser: put `chromium` on the PATH (on Debian, `apt-get install chromium`)")
    expect.set_options(timeout=30_000)  # A busy machine is no failure.
    with launch() as launched:
        yield launched
