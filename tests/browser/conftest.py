import pytest

from tests.support import servers
from tests.support.pages import Tab


@pytest.fixture(scope="session")
def browser():
    with servers.chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Opens a tab, in a new profile unless given one. A script error or a request to another host fails the test."""
    profiles, faults = [], []

    def open_tab(url, profile=None, editor="#editor", **options):
        if profile is None:
            profiles.append(profile := browser.new_context(**{"viewport": {"width": 1366, "height": 768}} | options))
        page = profile.new_page()
        page.set_default_timeout(20_000)
        page.on("pageerror", lambda error: faults.append(error.stack or error.message))
        page.on(
            "request",
            lambda request: (
                request.url.startswith("http") and "//127.0.0.1:" not in request.url and faults.append(request.url)
            ),
        )
        page.on("dialog", lambda dialog: dialog.accept() if dialog.type != "alert" else faults.append("a script ran"))
        page.goto(url)
        return Tab(page, editor)

    yield open_tab
    for profile in profiles:
        profile.close()
    assert not faults
