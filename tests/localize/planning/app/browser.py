"""The planner in headless Chromium, worked with a mouse and keys."""

import asyncio
import os
import shutil
import threading
from contextlib import contextmanager

from selenium import webdriver
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from localize.planning.app.project import Project
from localize.planning.app.server import start_server

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync"
)
PATIENCE_S = 240  # The first map may have to wait for the kernels to compile.
# Gives the tests' expressions the page's own modules, to read its state from.
IMPORTS = """
return Promise.all(["link", "camera"].map(name => import(new URL(`${name}.js`, location.href))))
    .then(modules => { window.page = Object.assign({}, ...modules); });
"""


@contextmanager
def chromium(width=1280, height=720):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    for flag in FLAGS.split() + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        driver.set_script_timeout(PATIENCE_S)
        driver.command_executor.client_config.timeout = PATIENCE_S + 10
        resize(driver, width, height)
        yield driver


def resize(driver, width, height):
    """The size is the page's, without the window's frame."""
    frame = driver.execute_script("return [outerWidth - innerWidth, outerHeight - innerHeight]")
    driver.set_window_size(width + frame[0], height + frame[1])


@contextmanager
def serving(project):
    async def start():
        return start_server(project)

    async def stop():
        server.stop()
        project.close()

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    server, address = asyncio.run_coroutine_threadsafe(start(), loop).result()
    try:
        yield address
    finally:
        asyncio.run_coroutine_threadsafe(stop(), loop).result()
        loop.call_soon_threadsafe(loop.stop)


@contextmanager
def opened(driver, site, output=None, page=1):
    """The page on a site. It fails if a script did."""
    with serving(Project(site, output, page)) as address:
        yield Page(driver, address)
        driver.get("about:blank")
        errors = [entry["message"] for entry in driver.get_log("browser") if entry["level"] == "SEVERE"]
        assert not errors, errors


class Page:
    """Points are in the plan's metres. Each step waits until Python has answered it."""

    def __init__(self, driver, address):
        self.driver = driver
        self.address = address
        self.load()

    def load(self):
        self.driver.get(self.address)
        self.driver.execute_script(IMPORTS)
        self.until("parts.view")

    def js(self, expression):
        return self.driver.execute_script(f"with (page) return {expression}")

    def until(self, expression):
        """Polled in the browser, which costs far less than asking it again and again."""
        self.js(
            "new Promise(done => { const poll = () =>"
            f" !isWaiting() && ({expression}) ? done() : setTimeout(poll, 15); poll(); }})"
        )

    def settle(self):
        self.until("parts.figures.is_final")

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return self.find(selector).text

    def press(self, selector):
        self.find(selector).click()
        self.until("true")

    def keys(self, *keys, held=()):
        actions = ActionChains(self.driver, duration=0)
        for key in held:
            actions.key_down(key)
        actions.send_keys(*keys)
        for key in held:
            actions.key_up(key)
        actions.perform()
        self.until("true")

    def type(self, selector, text):
        self.find(selector).send_keys(Keys.CONTROL, "a", Keys.NULL, text, Keys.ENTER)
        self.until("true")

    def choose(self, selector, value):
        Select(self.find(selector)).select_by_value(value)
        self.until("true")

    def fill(self, form="selection", **values):
        for name, text in values.items():
            selector = f"#{form}-form [name={name}]"
            (self.choose if self.find(selector).tag_name == "select" else self.type)(selector, text)

    def value(self, name, form="selection"):
        return self.find(f"#{form}-form [name={name}]").get_property("value")

    def answer(self, text=None):
        """The question that is open or about to open."""
        self.until("document.querySelector('#question').open")
        self.press("#question .primary") if text is None else self.type("#question input", text)

    def save(self):
        self.keys("s", held=[Keys.CONTROL])
        self.until("parts.site.is_saved || parts.notices.length")
        assert self.text("#saved") == "Saved", self.text("#notices")

    def pixel(self, point_m):
        left, top = self.js(
            f"(({{left, top}}, [x, y]) => [left + x, top + y])"
            f"(plan.getBoundingClientRect(), toPixels({[float(value) for value in point_m[:2]]}))"
        )
        return round(left), round(top)

    def _mouse(self, work):
        actions = ActionChains(self.driver, duration=0)
        work(actions.w3c_actions.pointer_action)
        actions.perform()
        self.until("true")

    def hover(self, point_m):
        self._mouse(lambda mouse: mouse.move_to_location(*self.pixel(point_m)))

    def click(self, *points_m):
        for pixel in map(self.pixel, points_m):
            self._mouse(lambda mouse, pixel=pixel: mouse.move_to_location(*pixel).click())

    def drag(self, start_m, end_m):
        start, end = self.pixel(start_m), self.pixel(end_m)
        self._mouse(
            lambda mouse: mouse.move_to_location(*start).pointer_down().move_to_location(*end).pointer_up()
        )

    def wheel(self, point_m, pixels):
        before = self.js("screen.camera.zoom")
        origin = ScrollOrigin.from_viewport(*self.pixel(point_m))
        ActionChains(self.driver).scroll_from_origin(origin, 0, pixels).perform()
        self.until(f"screen.camera.zoom != {before}")

    def download(self, selector, path):
        self.driver.execute_cdp_cmd(
            "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(path.parent)}
        )
        self.press(selector)
        WebDriverWait(self.driver, PATIENCE_S, 0.05).until(lambda _: path.exists() and path.stat().st_size)
