"""Driving a page in headless Chromium."""

import csv
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

CHROMIUM, DRIVER = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
needs_chromium = pytest.mark.skipif(not (CHROMIUM and DRIVER), reason="needs chromium and chromedriver on the PATH")


def select(page, selector):
    return page.find_elements(By.CSS_SELECTOR, selector)


def press(page, *keys):
    webdriver.ActionChains(page).send_keys(*keys).perform()


def texts(page, selector):
    return [element.text for element in select(page, selector)]


def downloaded(page, path):
    """The rows of a CSV file, which is removed so that the next download gets its name."""
    WebDriverWait(page, 30).until(
        lambda _: path.exists() and path.stat().st_size and not [*path.parent.glob("*.crdownload")]
    )
    rows = [*csv.DictReader(path.read_text("utf-8").splitlines())]
    path.replace(path.with_stem("saved"))
    return rows


def emulate(page, width, scheme="light"):
    """A narrow window is a phone's."""
    is_phone = width < 500
    metrics = {"width": width, "height": 844, "deviceScaleFactor": 1, "mobile": is_phone}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    page.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": is_phone})
    page.execute_cdp_cmd(
        "Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
    )


def tap(page, element, across=0.5):
    """A finger lands on whatever is drawn there."""
    script = "arguments[0].scrollIntoView({block: 'center'}); return arguments[0].getBoundingClientRect()"
    box = page.execute_script(script, element)
    point = {"x": box["left"] + across * box["width"], "y": box["top"] + box["height"] / 2}
    for kind, points in (("touchStart", [point]), ("touchEnd", [])):
        page.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
