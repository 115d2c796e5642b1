"""A page in headless Chromium, which connects nowhere. As a command, it takes a screenshot:

PYTHONPATH=tests python -m harness.browser PAGE.html OUT.png [HEIGHT]
"""

import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

WIDTH = 1200
OFFLINE = [
    # Every address fails to resolve, numeric ones too.
    "--host-resolver-rules=MAP * ^NOTFOUND",
    "--no-proxy-server",
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]
NO_BUSES = {"DBUS_SYSTEM_BUS_ADDRESS": "disabled:", "DBUS_SESSION_BUS_ADDRESS": "disabled:"}


@contextmanager
def chromium():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert path, "no browser found: install chromium, or set CHROMIUM"
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=path, args=OFFLINE, env=os.environ | NO_BUSES
        )
        yield browser
        browser.close()


@contextmanager
def visit(browser, file, **options):
    """Fails if the page logs anything, throws, opens a dialog or asks for anything but itself."""
    address, problems = Path(file).resolve().as_uri(), []

    def admit_only_the_page(route):
        if route.request.url == address:
            return route.continue_()
        problems.append(f"request: {route.request.url}")
        return route.abort()

    options = {"viewport": {"width": WIDTH, "height": 900}} | options
    with browser.new_context(service_workers="block", **options) as context:
        context.route("**/*", admit_only_the_page)
        page = context.new_page()
        page.on("console", lambda message: problems.append(f"{message.type}: {message.text}"))
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.goto(address)
        try:
            yield page
        finally:
            assert not problems, problems


def screenshot(file, image, height=None):
    with chromium() as browser, visit(browser, file) as page:
        # The flame graph writes its labels in a later frame.
        page.wait_for_timeout(300)
        top = {"x": 0, "y": 0, "width": WIDTH, "height": int(height)} if height else None
        page.screenshot(path=image, full_page=True, clip=top)


if __name__ == "__main__":
    screenshot(*sys.argv[1:])
