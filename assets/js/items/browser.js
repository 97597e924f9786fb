// What the Library and Inspect share: a grid, the item that is open, and an address that holds the whole view.

import { currentView, goTo, remember } from "../lib/api.js";
import { h, isShown, reported, whenShown } from "../lib/dom.js";
import { Actions } from "./actions.js";
import { Detail, fetchItem } from "./detail.js";
import { Grid } from "./grid.js";

export class Browser {
  view = {}; // the address's values, without the open item
  #shownView = null; // as JSON; null once items have changed
  #position = null; // of the open item in the grid
  #visits = 0;

  /**
   * `tab` has `captions`, `show(view, isSame)`, `selection()`, `positionOf(id)` and `runs()`, and may have `onpick`.
   * It fills `overview`, and puts `root` in the page.
   */
  constructor(name, me, tab) {
    this.name = name;
    this.tab = tab;
    const onopen = (tile, position) => {
      this.#position = { id: tile.id, at: position };
      goTo(name, { ...this.view, item: tile.id });
    };
    this.grid = new Grid({ captions: tab.captions, onopen, onpick: tab.onpick });
    const selection = () => (this.grid.picked.size ? { shelf: { among: [...this.grid.picked] } } : tab.selection());
    this.actions = new Actions(me, selection, (action) => {
      if (action === "Delete") this.grid.clearPicks();
      if (action === "Delete" && !this.detail.root.hidden) remember(name, this.view);
      this.refresh();
    });
    this.detail = new Detail(name, me, {
      step: (by) => this.#step(by),
      leave: () => this.go(this.view),
      changed: () => {
        this.#shownView = null;
        if (this.detail.root.hidden) this.refresh(); // the person has gone back meanwhile
      },
      remove: (item) => this.actions.ask("Delete", { shelf: { among: [item.pk] } }),
    });
    this.overview = h("div");
    this.root = h("div", null, this.overview, this.detail.root);
  }

  start() {
    // Going back to the bare address clears the view, while coming from another tab finds it as it was.
    addEventListener("hashchange", ({ oldURL }) => this.#follow(!new URL(oldURL).hash.startsWith(`#${this.name}`)));
    whenShown(this.root, () => {
      this.#shownView = null;
      this.#follow(true);
    });
  }

  go(view) {
    const before = location.hash;
    goTo(this.name, view);
    if (location.hash === before) this.refresh();
  }

  refresh() {
    this.#shownView = null;
    return this.#follow(false);
  }

  #follow = reported(async (mayResume) => {
    const { tab, values } = currentView();
    if (tab !== this.name || !isShown(this.root)) return;
    const isBare = Object.keys(values).length === 0;
    const stillOpen = !this.detail.root.hidden && this.detail.editor.sheet.changed && this.detail.item.id;
    const { item, ...view } = isBare && mayResume ? { ...this.view, item: stillOpen || undefined } : values;
    const isSame = JSON.stringify(view) === JSON.stringify(this.view);
    const visit = ++this.#visits;
    // Another order has the same items, so the ticks stay. Any other change could hide a ticked item.
    const itemsOf = ({ sort: _, ...rest }) => JSON.stringify(rest);
    if (itemsOf(view) !== itemsOf(this.view)) this.grid.clearPicks();
    if (!isSame) this.actions.clearOutcome();
    this.view = view;
    remember(this.name, { ...view, item });
    if (item && item !== this.#position?.id) this.#position = null;
    if (!item) this.#showDetail(null);
    const opening = item && this.#open(item, visit);
    if (this.#shownView !== JSON.stringify(view)) {
      this.#shownView = JSON.stringify(view);
      await this.tab.show(view, isSame);
    }
    await opening;
    if (!item && this.#position && isSame && visit === this.#visits) this.grid.reveal(this.#position.at);
    if (!item) this.#position = null;
  });

  #showDetail(item) {
    this.overview.hidden = Boolean(item);
    this.detail.root.hidden = !item;
    if (item) this.detail.show(item, this.tab.runs());
    else this.detail.editor.close();
  }

  #open = reported(async (id, visit) => {
    const item = await fetchItem(id).catch((error) => {
      if (visit === this.#visits) this.#showDetail(null);
      throw error;
    });
    if (visit === this.#visits) this.#showDetail(item);
  });

  /** Opens the next (1) or the previous (-1) item. */
  #step = reported(async (by) => {
    const { id } = this.detail.item;
    const from = this.#position?.at ?? (await this.tab.positionOf(id));
    if (from === null || from + by < 0 || from + by >= this.grid.total) return;
    const wanted = { at: from + by };
    this.#position = wanted; // at once, so that a held key keeps going
    const tile = await this.grid.tileAt(wanted.at);
    if (!tile || this.#position !== wanted) return;
    wanted.id = tile.id;
    remember(this.name, { ...this.view, item: tile.id });
    await this.#open(tile.id, ++this.#visits);
  });
}
