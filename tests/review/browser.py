"""Driving a page in headless Chromium."""

import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

CHROMIUM, DRIVER = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
needs_chromium = pytest.mark.skipif(not (CHROMIUM and DRIVER), reason="needs chromium and chromedriver on the PATH")


def select(page, selector):
    return page.find_elements(By.CSS_SELECTOR, selector)


def press(page, *keys):
    webdriver.ActionChains(page).send_keys(*keys).perform()
