"""What a user does with the explorer, and sees on it."""

from pathlib import Path

SCREENSHOTS = Path(__file__).parents[2] / "build" / "screenshots"
KEY = "a-key-for-this-test"
PHONE = {"width": 320, "height": 640}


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
