"""The planner in headless Chromium, worked with a mouse and keys."""

import asyncio
import os
import shutil
import threading
import time
from contextlib import contextmanager

from selenium import webdriver
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from localize.planning.app.project import Project
from localize.planning.app.server import start_server

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync --window-size=1250,950"
)
PRELUDE = """
const model = name => Bokeh.documents[0].get_model_by_name(name), source = name => model(name).data;
const view = name => Bokeh.index.get_one(model(name));
"""


@contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in FLAGS.split() + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@contextmanager
def serving(project):
    async def start():
        return start_server(project)

    async def stop():
        server.unlisten()

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    server, address = asyncio.run_coroutine_threadsafe(start(), loop).result()
    try:
        yield address
    finally:
        project.worker.shutdown(cancel_futures=True)
        asyncio.run_coroutine_threadsafe(stop(), loop).result()
        loop.call_soon_threadsafe(loop.stop)


@contextmanager
def opened(driver, site, output=None):
    project = Project(site, output)
    with serving(project) as address:
        tab = Tab(driver, project, address)
        tab.load()
        yield tab


class Tab:
    def __init__(self, driver, project, address):
        self.driver, self.project, self.address = driver, project, address

    def load(self):
        self.driver.get(self.address)
        self.until("window.Bokeh?.documents?.[0]?.is_idle")

    def js(self, expression):
        return self.driver.execute_script(f"{PRELUDE} return {expression}")

    def until(self, expression):
        WebDriverWait(self.driver, 150, 0.03).until(lambda _: self.js(expression), expression)

    def says(self, words, control="message"):
        self.until(f"model('{control}').text.includes({words!r})")

    def settle(self):
        self.says("get a fix", "summary")

    def field(self, name):
        return self.js(f"view('{name}').shadow_el.querySelector('input, select, button')")

    def choose(self, name, value):
        Select(self.field(name)).select_by_value(value)
        time.sleep(0.2)

    def type(self, name, text):
        self.field(name).send_keys(Keys.CONTROL, "a", Keys.NULL, text, Keys.TAB)

    def _mouse_at(self, point_m, actions):
        x, y = self.js(
            "(p => [p.el.getBoundingClientRect().x + p.frame.x_scale.compute({}),"
            " p.el.getBoundingClientRect().y + p.frame.y_scale.compute({})])(view('plan'))".format(*point_m)
        )
        return actions.pointer_action.move_to_location(round(x), round(y))

    def click(self, *points_m):
        for point_m in points_m:
            actions = ActionBuilder(self.driver, duration=0)
            self._mouse_at(point_m, actions).click().pause(0.35)  # Any sooner would be a double click.
            actions.perform()

    def drag(self, start_m, end_m):
        actions = ActionBuilder(self.driver, duration=0)
        self._mouse_at(start_m, actions).pointer_down().move_by(3, 0)
        self._mouse_at(end_m, actions).move_by(1, 0).move_by(-1, 0).pointer_up()
        actions.perform()
