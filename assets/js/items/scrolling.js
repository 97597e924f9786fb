// Which rows of a grid are in view. A browser limits an element's height, so a long grid's scroll bar is squeezed.

const TALLEST = 8_000_000; // pixels; Firefox gives up at about twice this

/** `height` is the scrolled element's, and `squeeze` how many pixels of rows one pixel of scrolling passes. */
export function scrollRange({ rows, rowHeight, viewHeight }) {
  const full = rows * rowHeight;
  if (full <= TALLEST) return { height: full, squeeze: 1 };
  return { height: TALLEST, squeeze: (full - viewHeight) / (TALLEST - viewHeight) };
}

/** With a row to spare on each side. `top` is where the first goes in the scrolled element. */
export function rowsInView(layout, scrollTop) {
  const { rows, rowHeight, viewHeight } = layout;
  const passed = scrollTop * scrollRange(layout).squeeze;
  const last = Math.min(Math.floor((passed + viewHeight) / rowHeight) + 1, rows - 1);
  const first = Math.max(Math.min(Math.floor(passed / rowHeight) - 1, last), 0);
  return { first, last, top: scrollTop + first * rowHeight - passed };
}

/** The nearest scroll position at which the row is wholly in view. */
export function scrollTopFor(layout, row, scrollTop) {
  const { rowHeight, viewHeight } = layout;
  const { squeeze } = scrollRange(layout);
  const lowest = Math.ceil(((row + 1) * rowHeight - viewHeight) / squeeze);
  const highest = Math.floor((row * rowHeight) / squeeze);
  return Math.min(Math.max(scrollTop, lowest), highest);
}
