"""Make the README's picture from the demo's report: python docs/make_picture.py"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    subprocess.run([sys.executable, "-m", "driftnest", "demo", "--out", folder], check=True)
    quiet = ["--disable-background-networking", "--disable-component-update"]
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
    page = browser.new_page(viewport={"width": 1366, "height": 1096})
    page.goto(Path(folder, "report.html").as_uri())
    page.wait_for_selector("body[data-ready]")
    page.screenshot(path=Path(__file__).with_name("demo.png"))
