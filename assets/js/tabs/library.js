// The Library tab: every item, to search, sort, open and act on. Gradio's forms for import and export lie below it.

import { countOf } from "../items/actions.js";
import { Browser } from "../items/browser.js";
import { SPARE_MS } from "../items/grid.js";
import { standingCaptions } from "../items/tile.js";
import { call, sleep } from "../lib/api.js";
import { button, dialog, fill, h, isShown, searchBox, select, setOptions } from "../lib/dom.js";
import { follow, JobView, ownJob } from "../lib/job.js";
import { drawFacets } from "./library/facets.js";

const SORTS = [
  ["", "Oldest first"],
  ["-import", "Newest first"],
  ["score", "Lowest score first"],
  ["-score", "Highest score first"],
];
const SYNTAX = [
  ["cat", "A whole word of the prompt, in any case"],
  ['"red car"', "A phrase"],
  ["generator=sdxl", 'A value in meta. Put "two words" in quotes'],
  ["rating<3", "A number in meta, also with <=, > and >="],
  ["#hands", "A tag"],
  ["id:17", "One item"],
  ["state:open", "Also verdict:fail, label:extra, run:base, import:2 and score:<0.5"],
  ["-cat", "A minus leaves out what the term finds"],
];

function showSyntax() {
  const rows = SYNTAX.map(([example, meaning]) =>
    h("tr", null, h("th", null, h("code", null, example)), h("td", null, meaning)),
  );
  dialog("Searching", h("table", { class: "rm-table" }, h("caption", null, "An item must meet every term."), rows));
}

class Library {
  #shelf = {}; // what the grid shows
  #groupOf = new Map(); // among near-duplicates: by item key, its group's number
  #repeats = []; // and the keys of all but each group's first item
  #showing = null;

  constructor(root, me) {
    this.isAdmin = me.role === "admin";
    this.browser = new Browser("library", me, {
      captions: (tile) => this.#captions(tile),
      show: (view, isSame) => this.#show(view, isSame),
      selection: () => ({ shelf: this.#shelf }),
      positionOf: (item) => call("library/position", { shelf: this.#shelf, item }),
      runs: () => [],
      onpick: () => this.#drawCount(),
    });
    const { grid, actions, overview } = this.browser;
    this.problem = h("p", { class: "rm-problem", role: "alert" });
    this.looking = new JobView(ownJob("alike"));
    this.notice = h("div", { class: "rm-note rm-row", hidden: true });
    this.facets = h("nav", { class: "rm-facets", "aria-label": "Facets" });
    this.nothing = h("p", { class: "rm-note", hidden: true });
    this.shelves = h("div", { class: "rm-shelves" }, this.facets, grid.root);
    fill(
      overview,
      this.#buildToolbar(),
      this.problem,
      this.looking.root,
      actions.job.root,
      this.notice,
      this.nothing,
      this.shelves,
    );
    fill(root, this.browser.root, !this.isAdmin && h("style", null, "#library-files{display:none}"));
    addEventListener("redmark:items-changed", () => isShown(overview) && this.browser.refresh());
    this.browser.start();
  }

  #change(values) {
    this.browser.go({ ...this.browser.view, ...values });
  }

  #buildToolbar() {
    this.search = searchBox((search) => this.#change({ search }));
    this.sort = select("Sort", SORTS, (sort) => this.#change({ sort }));
    this.count = h("b", { class: "rm-grow", role: "status" });
    this.unpick = button("Clear selection", null, () => this.browser.grid.clearPicks(), { hidden: true });
    const toFiles = () => document.getElementById("library-files").scrollIntoView({ behavior: "smooth" });
    return h(
      "div",
      { class: "rm-toolbar rm-library-toolbar" },
      this.search,
      button("?", null, showSyntax, { title: "How to search", "aria-label": "How to search" }),
      this.sort,
      this.count,
      this.unpick,
      this.browser.actions.menu,
      button("Near-duplicates", null, () => this.#change({ duplicates: 1, like: "" })),
      this.isAdmin && button("Import or export ↓", null, toFiles),
    );
  }

  #captions(tile) {
    const [verdict, about] = standingCaptions(tile);
    if (this.#groupOf.has(tile.pk)) about.prepend(h("b", null, `Group ${this.#groupOf.get(tile.pk)} · `));
    return [verdict, about];
  }

  #drawCount() {
    const { picked, total } = this.browser.grid;
    fill(this.count, picked.size ? `${picked.size.toLocaleString()} of ${countOf(total)} selected` : countOf(total));
    this.unpick.hidden = !picked.size;
    this.browser.actions.menu.options[0].text = picked.size ? "Act on the selected…" : "Act on all these…";
  }

  async #show(view, isSame) {
    const { search = "", sort = "" } = view;
    const showing = {};
    this.#showing = showing;
    if (!isSame || document.activeElement !== this.search) this.search.value = search;
    try {
      const shelf = await this.#withLikeness({ search, sort: sort || "import" }, view);
      if (this.#showing !== showing) return;
      const load = (start, length) => call("library/page", { shelf, start, length });
      if (!(await this.browser.grid.show({ load }, { keepsPlace: isSame }))) return;
      this.#shelf = shelf;
      this.#drawAround(view, "");
      await sleep(SPARE_MS); // the pictures come first
      const { facets, meta_keys: keys } = await call("library/facets", { shelf });
      if (this.#showing === showing) this.#drawChoices(facets, keys, view);
    } catch (error) {
      if (this.#showing !== showing) return;
      // What is left on screen must not pass for the result, or be acted on.
      this.#shelf = { among: [] };
      await this.browser.grid.show({ load: async () => ({ total: 0, tiles: [] }) });
      fill(this.facets);
      this.#drawAround(view, error.message);
    }
  }

  /** The shelf, narrowed to the pictures that the view wants compared. */
  async #withLikeness(shelf, { like, duplicates }) {
    this.#groupOf = new Map();
    this.#repeats = [];
    if (!like && !duplicates) return shelf;
    await call("library/alike", { shelf, item: like });
    const job = await follow(this.looking.route, (state) => this.looking.show(state?.running ? state : null), 100);
    if (!job?.data) throw new Error(job?.error || "Stopped. The pictures that were looked at are remembered.");
    const groups = job.data.map(({ first, others }) => [...first, ...others]);
    if (!like) {
      this.#groupOf = new Map(groups.flatMap((group, at) => group.map((pk) => [pk, at + 1])));
      this.#repeats = job.data.flatMap(({ others }) => others);
    }
    return { ...shelf, among: groups.flat() };
  }

  #drawAround({ search, like, duplicates }, problem) {
    const { grid } = this.browser;
    const isCompared = Boolean(like || duplicates);
    fill(this.problem, problem);
    this.#drawCount();
    this.sort.disabled = isCompared;
    this.shelves.hidden = grid.total === 0;
    this.nothing.hidden = grid.total > 0 || Boolean(problem);
    const noItems = `There are no items yet. ${this.isAdmin ? "Import some below." : "An admin can import some."}`;
    fill(this.nothing, search || isCompared ? "No item matches." : noItems);
    this.notice.hidden = !isCompared;
    fill(
      this.notice,
      h(
        "span",
        { class: "rm-grow" },
        like ? `The pictures most like ${like}, the likest first.` : "Groups of nearly the same picture.",
      ),
      this.#repeats.length > 0 &&
        button("Select all but the first picture of each", null, () => grid.pick(this.#repeats)),
      button("Show all", null, () => this.#change({ like: "", duplicates: "" })),
    );
  }

  #drawChoices(facets, keys, { search = "", sort = "" }) {
    const byMeta = keys.flatMap((key) => [
      [`meta.${key}`, `By ${key}, rising`],
      [`-meta.${key}`, `By ${key}, falling`],
    ]);
    setOptions(this.sort, [...SORTS, ...byMeta]).value = sort;
    const undo = this.isAdmin && ((term) => this.browser.actions.ask("Delete", { shelf: { search: term } }));
    drawFacets(this.facets, facets, search, (narrowed) => this.#change({ search: narrowed }), undo);
  }
}

let building = null;

/** There is one Library, whichever of `showEarly` and `mount` comes first. */
function built() {
  building ??= call("me").then((me) => {
    const root = h("div");
    new Library(root, me);
    return { root, me };
  });
  return building;
}

export async function showEarly() {
  const { root, me } = await built();
  const isDark = matchMedia("(prefers-color-scheme: dark)").matches;
  if (me.role === "annotator" || root.isConnected) return;
  document.body.append(h("div", { class: isDark ? "rm-early dark" : "rm-early" }, h("div", { class: "rm" }, root)));
}

export async function mount(place) {
  const { root } = await built();
  const early = document.querySelector(".rm-early");
  // Moving an element resets its scrolling and takes its focus.
  const focused = document.activeElement;
  const scrolled = [...root.querySelectorAll(".rm-grid, .rm-facets")].map((element) => [element, element.scrollTop]);
  fill(place, root);
  for (const [element, top] of scrolled) element.scrollTop = top;
  if (early) focused.focus({ preventScroll: true });
  early?.remove();
}
