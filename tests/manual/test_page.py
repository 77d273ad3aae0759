"""The page of `audit -o html`, in a real browser that can reach no host."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from tests.cli.running import cli
from tests.cli.saved_cluster import OFFLINE, deployment, saved_nodes

MARKUP = "<img src=x onerror=document.title='run'>"


@pytest.fixture(scope="module")
def browser():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert program and driver, "install chromium and chromium-driver"
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in ("headless", "disable-gpu", "no-proxy-server", "host-resolver-rules=MAP * ~NOTFOUND"):
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


@pytest.fixture(params=[20, 2000])
def workloads(request, browser, write, tmp_path, monkeypatch):
    """Opens a page on which a tenth of the workloads are blocked, and gives their number."""
    monkeypatch.chdir(tmp_path)
    blocked = [
        deployment(f"db-{n}", "mongo:7", nodeSelector={"pool": "old"}) for n in range(request.param // 10)
    ]
    safe = [deployment(f"web-{n}", "nginx") for n in range(request.param - len(blocked) - 1)]
    write("a.yaml", "---\n".join([*blocked, *safe, deployment(MARKUP, MARKUP)]))
    page = cli("audit", "--features", write("n", saved_nodes()), *OFFLINE, "a.yaml", "-o", "html").out
    (tmp_path / "audit.html").write_text(page)
    browser.get((tmp_path / "audit.html").as_uri())
    return request.param


def visible(browser, selector):
    script = (
        "return [...document.querySelectorAll(arguments[0])].filter((each) => each.checkVisibility()).length"
    )
    return browser.execute_script(script, selector)


def test_the_page_filters_and_expands_its_workloads(browser, workloads):
    search = browser.find_element(By.ID, "filter")
    assert (visible(browser, "tbody"), visible(browser, ".more")) == (workloads, 1)

    browser.find_element(By.CSS_SELECTOR, "button[value=Blocked]").click()
    assert visible(browser, "tbody") == workloads // 10
    browser.find_element(By.ID, "expand").click()
    assert visible(browser, ".more") == workloads // 10
    browser.find_element(By.CSS_SELECTOR, "button[value=Blocked]").click()

    search.send_keys("avx MONGO")
    assert browser.find_element(By.ID, "shown").text == f"{workloads // 10} of {workloads:,} shown"
    browser.refresh()
    assert visible(browser, "tbody") == workloads // 10

    search = browser.find_element(By.ID, "filter")
    search.clear()
    search.send_keys("onerror")
    assert MARKUP in browser.find_element(By.CSS_SELECTOR, "tbody:not([hidden]) summary").text
    assert (browser.title, browser.get_log("browser")) == ("compatgate audit", [])
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
