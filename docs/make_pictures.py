"""Make reports/example and the README's pictures. Run `python -m docs.make_pictures`."""

import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

import mcparity

EXAMPLE, SCREENSHOT = Path("reports/example"), Path("docs/report.png")

samplers = ["adaptive", "independence", "examples/my_sampler.py:forgets_rejections"]
mcparity.validate(sampler=samplers, case="tutorial", out=EXAMPLE)
mcparity.animate(out="docs/metropolis.gif", frames=40, width=640)

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1040, "height": 1000})
    page.goto((EXAMPLE / "report.html").resolve().as_uri())
    first = page.locator("img").first.bounding_box()
    clip = {"x": 0, "y": 0, "width": 1040, "height": first["y"] + first["height"]}
    page.screenshot(path=SCREENSHOT, full_page=True, clip=clip)
