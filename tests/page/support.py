"""What a user does with the pages, and sees on them."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np

SCREENSHOTS = Path(__file__).parents[2] / "build" / "screenshots"
KEY = "a-key-for-this-test"
PLAIN_HOST = "probserve.test"  # loopback, under a name that browsers do not trust without HTTPS
PHONE = {"width": 320, "height": 640}
_LABELS = """(svg, axis) => [...svg.querySelectorAll(`text.${axis}`)].map(
    text => [Number(text.getAttribute(axis)), Number(text.textContent)])"""


def settled(page):
    page.locator("main[aria-busy=false]").wait_for()
    return page


def box(page, name):
    return page.get_by_role("textbox", name=name, exact=True)


def enter(page, distribution, **values):
    page.get_by_label("Distribution").select_option(distribution)
    for name, value in values.items():
        box(page, name).fill(str(value))
    return settled(page)


def readouts(page):
    return [float(text) for text in page.locator("figure output").all_text_contents()]


def notes(page):
    """The lines under the density."""
    return page.locator("figure").first.locator("li").all_text_contents()


def message_under(field):
    return field.locator("xpath=ancestor::div[1]").get_by_role("alert")


def read_off(svg, axis, pixels, along=np.asarray):
    """What a picture's own labels say of these places. `along` is the axis's scale."""
    (start, low), *_, (end, high) = svg.evaluate(_LABELS, axis)
    share = (np.asarray(pixels, float) - start) / (end - start)
    return along(low) + share * (along(high) - along(low))


def points_of(svg, path, along=np.asarray):
    xs, ys = np.transpose(re.findall(r"([\d.-]+),([\d.-]+)", path.get_attribute("d")))
    return read_off(svg, "x", xs, along), read_off(svg, "y", ys)


def copied(page, label):
    page.get_by_role("button", name=f"Copy {label}").click()
    page.locator(f"[data-copies={label.lower()}]", has_text=re.compile("^Copied")).wait_for()
    return page.evaluate("navigator.clipboard.readText()")


def run(*command, key=KEY, cwd=None):
    environment = os.environ | {"API_KEY": key}
    done = subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True)
    return done.stdout if done.returncode == 0 else f"It failed: {done.stderr}"
