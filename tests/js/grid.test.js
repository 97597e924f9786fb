import assert from "node:assert/strict";
import test from "node:test";
import { rowsInView, scrollRange, scrollTopFor } from "../../assets/js/items/scrolling.js";

test("every row can be scrolled wholly into view, however many there are", () => {
  for (const rows of [1, 5, 1000, 125_000, 1_000_000]) {
    const layout = { rows, rowHeight: 222, viewHeight: 800 };
    const furthest = Math.max(scrollRange(layout).height - layout.viewHeight, 0);
    for (const row of [0, Math.floor(rows / 3), rows - 1]) {
      for (const from of [0, furthest]) {
        const scrollTop = Math.min(scrollTopFor(layout, row, from), furthest);
        const { first, last, top } = rowsInView(layout, scrollTop);
        const onScreen = top + (row - first) * layout.rowHeight - scrollTop;
        assert.ok(first <= row && row <= last && last - first < 8);
        assert.ok(onScreen > -1 && onScreen + layout.rowHeight < layout.viewHeight + 1);
      }
    }
  }
});
