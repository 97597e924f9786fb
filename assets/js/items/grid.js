// A grid of any number of items. Only the rows in view exist, and their items are fetched a page at a time.

import { fill, h, toast } from "../lib/dom.js";
import { rowsInView, scrollRange, scrollTopFor } from "./scrolling.js";
import { tileContent } from "./tile.js";

const PAGE = 60;
export const SPARE_MS = 100;
const KEPT_PAGES = 40;
const ROW_HEIGHT = 222; // pixels, as are the widths
const TILE_WIDTH = 164;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const LONGEST_RANGE = 2000; // items that one Shift-click picks

export class Grid {
  total = 0;
  picked = new Set(); // item keys
  #source = null;
  #pages = new Map(); // by number: its tiles, once they have come
  #coming = new Map(); // by number: the request
  #cells = new Map(); // by position
  #columns = 1;
  #loadTimer = null;
  #lastPicked = null; // a position

  /** `captions` writes under a tile. `onpick` makes tiles pickable, and hears of each change. */
  constructor({ captions, onopen, onpick = null }) {
    Object.assign(this, { captions, onopen, onpick });
    this.window = h("div", { class: "rm-grid-window" });
    this.length = h("div", null, this.window);
    this.root = h("div", { class: "rm-grid", role: "group", "aria-label": "Items" }, this.length);
    this.root.addEventListener("scroll", () => this.#draw());
    this.root.addEventListener("keydown", (event) => this.#moveFocus(event));
    this.root.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    new ResizeObserver(() => this.#draw()).observe(this.root);
  }

  /** `source` has `load(start, length)`, which gives {total, tiles}, and may have `pairs`. False if it was overtaken. */
  async show(source, { keepsPlace = false } = {}) {
    const token = { source };
    this.latest = token;
    const first = await source.load(0, PAGE);
    if (this.latest !== token) return false;
    this.#source = source;
    this.total = first.total;
    this.#pages = new Map([[0, first.tiles]]);
    this.#coming = new Map();
    this.#cells.clear();
    fill(this.window);
    if (!keepsPlace) this.root.scrollTop = 0;
    this.#lastPicked = null;
    this.#draw();
    return true;
  }

  refresh() {
    return this.#source && this.show(this.#source, { keepsPlace: true });
  }

  async tileAt(position) {
    if (position < 0 || position >= this.total) return undefined;
    const number = Math.floor(position / PAGE);
    return (this.#pages.get(number) ?? (await this.#load(number)))[position % PAGE];
  }

  #load(number) {
    const pages = this.#pages;
    const coming = this.#coming;
    const fetchPage = async () => {
      try {
        const { tiles } = await this.#source.load(number * PAGE, PAGE);
        pages.set(number, tiles);
        if (pages.size > KEPT_PAGES) pages.delete(pages.keys().next().value);
        return tiles;
      } finally {
        coming.delete(number);
      }
    };
    if (!coming.has(number)) coming.set(number, fetchPage());
    return coming.get(number);
  }

  get #layout() {
    const rows = Math.ceil(this.total / this.#columns);
    return { rows, rowHeight: ROW_HEIGHT, viewHeight: this.root.clientHeight };
  }

  #draw() {
    const width = this.root.clientWidth;
    if (!width || !this.#source) return;
    this.#columns = Math.max(Math.floor(width / (TILE_WIDTH * (this.#source.pairs ? 1.8 : 1))), 1);
    const columns = this.#columns;
    this.length.style.height = `${scrollRange(this.#layout).height}px`;
    const { first, last, top } = rowsInView(this.#layout, this.root.scrollTop);
    this.window.style.cssText = `transform:translateY(${top}px);--columns:${columns};--row:${ROW_HEIGHT}px`;

    const start = first * columns;
    const end = Math.min((last + 1) * columns, this.total);
    for (const [position, cell] of this.#cells) {
      const isOutdated = cell.matches(".rm-waiting") && this.#loaded(position);
      if (position < start || position >= end || isOutdated) {
        cell.remove();
        this.#cells.delete(position);
      }
    }
    // Cells that stay are not touched, so that they keep their pictures and the focus.
    let next = this.window.firstChild;
    for (let position = start; position < end; position++) {
      if (this.#cells.has(position)) next = this.#cells.get(position).nextSibling;
      else this.#cells.set(position, this.window.insertBefore(this.#cell(position), next));
    }
    // What is out of view waits a moment, so that the pictures in view come first.
    clearTimeout(this.#loadTimer);
    const isLacking = !this.#loaded(start) || !this.#loaded(end - 1);
    this.#loadTimer = setTimeout(() => this.#loadAround(start, end), isLacking ? 0 : SPARE_MS);
  }

  /** One request at a time, so that dragging the scroll bar asks only for where it has got to. */
  #loadAround(start, end) {
    const numbers = [];
    for (let at = start; at < Math.min(end + PAGE, this.total); at += PAGE - (at % PAGE))
      numbers.push(Math.floor(at / PAGE));
    const lacking = [...numbers, Math.floor(Math.max(start - PAGE / 2, 0) / PAGE)].find((one) => !this.#pages.has(one));
    if (lacking === undefined || this.#coming.size) return;
    this.#load(lacking).then(
      () => this.#draw(),
      (error) => toast(error.message, true),
    );
  }

  #loaded(position) {
    return this.#pages.get(Math.floor(position / PAGE))?.[position % PAGE];
  }

  #cell(position) {
    const tile = this.#loaded(position);
    if (!tile) return h("div", { class: "rm-cell rm-waiting" });
    const onclick = (event) => {
      const isPicking = this.onpick && (event.ctrlKey || event.metaKey || event.shiftKey);
      if (isPicking) this.#pick(position, event.shiftKey);
      else this.onopen(tile, position);
    };
    const open = h(
      "button",
      { type: "button", class: "rm-tile", "data-item": tile.id, onclick },
      tileContent(tile, this.captions),
    );
    const tick = h("input", {
      type: "checkbox",
      "aria-label": `Select ${tile.id}`,
      checked: this.picked.has(tile.pk),
      onclick: (event) => this.#pick(position, event.shiftKey),
    });
    return h("div", { class: "rm-cell", "data-pk": tile.pk, "data-position": position }, open, this.onpick && tick);
  }

  async #pick(position, isRange) {
    const from = isRange ? (this.#lastPicked ?? position) : position;
    const isAdding = !this.picked.has(this.#loaded(position).pk);
    if (Math.abs(position - from) >= LONGEST_RANGE) {
      toast("That is too many to pick by hand: narrow the search, and act on all that match.", true);
    } else {
      for (let at = Math.min(from, position); at <= Math.max(from, position); at++) {
        const tile = await this.tileAt(at);
        if (tile) this.picked[isAdding ? "add" : "delete"](tile.pk);
      }
      this.#lastPicked = position;
    }
    this.#showPicks();
  }

  pick(pks) {
    this.picked = new Set(pks);
    this.#showPicks();
  }

  clearPicks() {
    this.picked.clear();
    this.#lastPicked = null;
    this.#showPicks();
  }

  #showPicks() {
    for (const tick of this.window.querySelectorAll("input"))
      tick.checked = this.picked.has(Number(tick.parentNode.dataset.pk));
    this.onpick?.();
  }

  /** Scrolls no further than it must. */
  reveal(position) {
    this.#draw();
    this.root.scrollTop = scrollTopFor(this.#layout, Math.floor(position / this.#columns), this.root.scrollTop);
    this.#draw();
  }

  async #moveFocus(event) {
    const cell = event.target.closest(".rm-cell");
    if (!cell || !(event.key in ARROWS)) return;
    event.preventDefault();
    const [across, down] = ARROWS[event.key];
    const position = Number(cell.dataset.position) + across + down * this.#columns;
    if (!(await this.tileAt(position))) return;
    this.reveal(position);
    this.#cells.get(position)?.querySelector("button")?.focus({ preventScroll: true });
  }

  /** Where the scroll bar is squeezed, a turn of the wheel still moves the usual distance. */
  #wheel(event) {
    const { squeeze } = scrollRange(this.#layout);
    if (squeeze === 1 || event.ctrlKey) return;
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    this.root.scrollTop += Math.sign(pixels) * Math.max(Math.abs(pixels) / squeeze, 1);
  }
}
