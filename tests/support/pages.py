"""Driving the studio's page."""

from playwright.sync_api import expect


class Tab:
    """One browser tab. Points are in the image's own pixels."""

    def __init__(self, page, editor="#editor"):
        self.page, self.editor = page, editor

    def __getattr__(self, name):
        return getattr(self.page, name)

    def shows(self, item, timeout=15_000):
        expect(self.page.locator(self.editor)).to_have_attribute("data-item", item, timeout=timeout)
        return self

    def current(self):
        return self.page.locator(f"{self.editor}[data-item]").get_attribute("data-item")

    def _frame(self):
        canvas = self.page.locator(f"{self.editor} canvas").first
        place = canvas.bounding_box()
        return place["x"], place["y"], place["width"] / int(canvas.get_attribute("width"))

    def at(self, x, y):
        left, top, scale = self._frame()
        return left + x * scale, top + y * scale

    def drag(self, start, end):
        start, end = self.at(*start), self.at(*end)
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=4)
        self.page.mouse.up()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def boxes(self, kind="rm-box"):
        """Read back from what is drawn on screen."""
        script = "edges => edges.map(edge => ['x', 'y', 'width', 'height'].map(name => edge[name].baseVal.value))"
        stage, (left, top, scale) = self.page.locator(f"{self.editor} .rm-stage").bounding_box(), self._frame()
        drawn = self.page.locator(f"{self.editor} .{kind} .rm-edge").evaluate_all(script)
        dx, dy = stage["x"] - left, stage["y"] - top
        return [[round(value / scale) for value in (x + dx, y + dy, x + dx + w, y + dy + h)] for x, y, w, h in drawn]

    def saved(self, timeout=20_000):
        expect(self.page.locator(".rm-saving")).to_have_text("All saved", timeout=timeout)

    def button(self, name):
        return self.page.get_by_role("button", name=name).locator("visible=true").first

    def open_tab(self, name):
        self.page.get_by_role("tab", name=name).click()

    def says(self, text, timeout=15_000):
        expect(self.page.get_by_text(text).locator("visible=true").first).to_be_visible(timeout=timeout)

    def log_in(self, name, password):
        self.page.get_by_label("Name").fill(name)
        self.page.get_by_label("Password").fill(password)
        self.press("Enter")
