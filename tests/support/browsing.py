"""A real Chromium, and a workbench in a process of its own for it to open."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote, urlsplit

from selenium import webdriver
from selenium.common.exceptions import (
    ElementClickInterceptedException,
    NoSuchElementException,
    StaleElementReferenceException,
    TimeoutException,
)
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.remote.webelement import WebElement
from selenium.webdriver.support.wait import WebDriverWait

# Only a failure waits this long.
_PATIENCE_SECONDS = 45
_REDRAWN = NoSuchElementException, StaleElementReferenceException, ElementClickInterceptedException
_VIEW = "getElement(document.querySelector('.editor').parentElement).view"
_FLAGS = (
    *("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"),
    *("disable-background-networking", "disable-component-update", "window-size=1280,900"),
    # With no GPU, a spinner takes as much of a core as the training that it waits for.
    "force-prefers-reduced-motion",
)


def has_chromium() -> bool:
    return bool(shutil.which("chromium") and shutil.which("chromedriver"))


class Browser(webdriver.Chrome):
    def __init__(self) -> None:
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium") or ""
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        for flag in [*_FLAGS, *["no-sandbox"] * is_root]:
            options.add_argument(f"--{flag}")
        super().__init__(options, webdriver.ChromeService(shutil.which("chromedriver")))

    @property
    def text(self) -> str:
        return self.execute_script("return document.body?.innerText ?? ''")

    def until(self, condition, what="it"):
        try:
            wait = WebDriverWait(self, _PATIENCE_SECONDS, 0.1, _REDRAWN)
            return wait.until(lambda _: condition())
        except TimeoutException:
            raise AssertionError(f"{what} never came. The page says:\n{self.text}") from None

    def sees(self, words: str) -> None:
        self.until(lambda: words in self.text, repr(words))

    def one(self, selector: str) -> WebElement:
        return self.until(lambda: self.find_element("css selector", selector), selector)

    def texts(self, selector: str) -> list[str]:
        script = (
            "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)"
        )
        return self.execute_script(script, selector)

    def press(self, label: str) -> None:
        """A button, a link or a menu's option."""
        kinds = "self::button or self::a or @role='option'"
        path = f'//*[{kinds}][not(@disabled)][descendant-or-self::*[normalize-space()="{label}"]]'
        self.until(lambda: self.find_element("xpath", path).click() or True, repr(label))

    def tick(self, label: str) -> None:
        path = f'//*[@role="checkbox"][normalize-space()="{label}"]'
        self.until(lambda: self.find_element("xpath", path).click() or True, repr(label))

    def fill(self, label: str, value: object) -> None:
        self.one(f'input[aria-label="{label}"]').send_keys(Keys.CONTROL, "a", Keys.NULL, str(value))

    def choose(self, label: str, option: str) -> None:
        path = f"//*[@aria-label='{label}']/ancestor::label"
        self.until(lambda: self.find_element("xpath", path).click() or True, repr(label))
        self.press(option)
        self.until(lambda: not self.texts("[role=option]"), "the menu's closing")

    def type_at_end(self, *keys: str) -> None:
        """In the editor."""
        self.until(lambda: self.one(".cm-content[aria-label]").click() or True, "the editor")
        typing = ActionChains(self).key_down(Keys.CONTROL).send_keys(Keys.END).key_up(Keys.CONTROL)
        typing.send_keys(*keys).perform()

    def add(self, text: str) -> None:
        """At the editor's end, and in one go: each key would set off all of the checks."""
        self.type_at_end()
        self.paste(text)

    def edit(self, old: str, new: str) -> None:
        """Selects the first such text in the editor, and pastes over it."""
        self.until(lambda: self.one(".cm-content[aria-label]").click() or True, "the editor")
        at, size = (len(text.encode("utf-16-le")) // 2 for text in (self.typed.split(old)[0], old))
        self.execute_script(f"{_VIEW}.dispatch({{selection: {{anchor: {at}, head: {at + size}}}}})")
        self.paste(new)

    @property
    def typed(self) -> str:
        """The editor's whole text, of which the page has only what is in view."""
        self.one(".cm-content")
        return self.execute_script(f"return {_VIEW}.state.doc.toString()")

    def paste(self, text: str) -> None:
        self.execute_script(f"{_VIEW}.dispatch({_VIEW}.state.replaceSelection(arguments[0]))", text)

    def fetched(self, label: str) -> bytes:
        """What a link leads to."""
        link = self.until(lambda: self.find_element("xpath", f'//a[normalize-space()="{label}"]'))
        script = "fetch(arguments[0]).then((r) => r.bytes()).then((b) => arguments[1]([...b]))"
        return bytes(self.execute_async_script(script, link.get_attribute("href")))

    @contextmanager
    def tab(self, address: str) -> Iterator[Callable[[], None]]:
        """Opens a second one, and yields what changes between the two."""
        first = self.current_window_handle
        self.switch_to.new_window("window")
        second = self.current_window_handle
        self.get(address)
        try:
            yield lambda: self.switch_to.window(
                first if self.current_window_handle == second else second
            )
        finally:
            self.switch_to.window(second)
            self.close()
            self.switch_to.window(first)

    def drop(self, path: Path) -> None:
        self.one("input[type=file]").send_keys(str(path))


class Visitor:
    def __init__(self, address, folder):
        self.folder, self.address = folder, urlsplit(address)
        welcome = self.ask("GET", f"/?{self.address.query}")
        self.cookie = {"Cookie": welcome.getheader("Set-Cookie").split(";")[0]}

    def ask(self, method, path, headers=None, body=b"a,b\n1,2\n"):
        connection = HTTPConnection(self.address.hostname, self.address.port, timeout=60)
        connection.request(method, path, body if method != "GET" else b"", headers or {})
        answer = connection.getresponse()
        connection.close()
        return answer

    def upload(self, name):
        return self.ask("PUT", f"/files?name={quote(name)}", self.cookie).status


@contextmanager
def workbench(folder: Path, *flags: object, env: Mapping[str, str] | None = None) -> Iterator[str]:
    """Yields the address that it prints. It must end cleanly, having logged no failure."""
    command = [sys.executable, "-m", "exid_rules", "open", folder, "--no-browser", *flags]
    with subprocess.Popen(
        list(map(str, command)),
        cwd=folder.parent,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            address = process.stdout.readline().strip()
            assert address, process.stderr.read()
            yield address
        finally:
            process.send_signal(signal.SIGINT if os.name == "posix" else signal.SIGTERM)
            complaints = process.communicate(timeout=_PATIENCE_SECONDS)[1]
            print(complaints, file=sys.stderr)
        assert "Traceback" not in complaints
