// The Inspect tab: a run's scores, and the pictures behind any of them. The address holds the whole view.

import { call, currentView, goTo, remember } from "../lib/api.js";
import { button, fill, h, isShown, reported, searchBox, select, setOptions, toast, whenShown } from "../lib/dom.js";
import { JobView, ownJob } from "../lib/job.js";
import { Detail } from "./inspect/detail.js";
import { describeSlice, tileButton } from "./inspect/gallery.js";

const SCOPE = ["run", "against", "by", "include_trained"]; // what the scores depend on
const KEPT = [...SCOPE, "search", "sort"]; // what a click on a score leaves as it is
const TRAINING_IMAGES = [
  ["", "Without its training images"],
  ["true", "With its training images"],
];
const SORTS = [
  ["", "Confidently wrong first"],
  ["import", "In import order"],
];
const EXPORTS = ["jsonl", "sft", "m1", "coco", "csv"];
const pick = (object, keys) => Object.fromEntries(Object.entries(object).filter(([key]) => keys.includes(key)));

// The address drops empty values, so the slice of items that have no value is written there with a space.
const NO_VALUE = " ";

function copyLink() {
  // Plain HTTP has no clipboard.
  if (navigator.clipboard) navigator.clipboard.writeText(location.href).then(() => toast("The link is copied."));
  else prompt("The link to this view", location.href);
}

class Inspect {
  #slice = {}; // which run, and which of its items
  #cursors = [null]; // where each page so far began
  #page = { tiles: [], next: null };
  #total = 0;
  #scored = null; // the scope that the scores on screen are for

  constructor(root, me) {
    this.root = root;
    const isAdmin = me.role === "admin";
    const toolbar = this.#buildToolbar(isAdmin);
    const choose = (event) => this.#chooseScore(event);
    this.scores = h("div", { class: "rm-scores", onclick: choose, onkeydown: choose });
    this.overview = h("div", null, toolbar, h("div", { class: "rm-inspect" }, this.scores, this.#buildGallery()));
    this.detail = new Detail(me, {
      step: (by) => this.#step(by),
      leave: () => this.#leaveDetail(),
      corrected: () => {
        this.#scored = null;
      },
    });
    this.empty = h(
      "div",
      { class: "rm-empty", hidden: true },
      h("h2", null, "There is no run to inspect"),
      h("p", null, "Scores need a verifier's predictions and some annotations."),
      isAdmin && button("Run a verifier", null, () => goTo("verify")),
    );
    fill(root, this.overview, this.detail.root, this.empty);
    addEventListener("hashchange", () => {
      if (isShown(root) && currentView().tab === "inspect") this.#enter();
    });
    whenShown(root, () => {
      if (!this.detail.editor.sheet.changed) this.#enter();
    });
  }

  #buildToolbar(isAdmin) {
    const narrow = (name) => (value) => this.#show({ ...this.#slice, [name]: value || undefined });
    // Other scores have other slices, so the one that was clicked is dropped.
    const rescope = (name) => (value) => this.#show({ ...pick(this.#slice, KEPT), [name]: value || undefined });
    this.controls = {
      run: select("Run", [], rescope("run")),
      against: select("Compare with", [], rescope("against")),
      by: select("Slice by", [], rescope("by")),
      include_trained: select("Training images", TRAINING_IMAGES, rescope("include_trained")),
      search: searchBox(narrow("search")),
      sort: select("Sort", SORTS, narrow("sort")),
    };
    this.exporter = select("Export this slice", [["", "Export…"], ...EXPORTS], (name) => this.#export(name));
    return h(
      "div",
      { class: "rm-toolbar" },
      Object.values(this.controls),
      h("span", { class: "rm-grow" }),
      button("To the queue", null, () => this.#sendToQueue()),
      isAdmin && this.exporter,
      button("Copy link", null, copyLink),
    );
  }

  #buildGallery() {
    this.heading = h("b", { class: "rm-grow" });
    this.showAll = button("Show all", null, () => this.#show(pick(this.#slice, KEPT)));
    this.previous = button("Previous", null, () => this.#turn(-1));
    this.next = button("Next", null, () => this.#turn(1));
    this.job = new JobView(ownJob("slice"));
    this.tiles = h("div", { class: "rm-tiles" });
    const legend = h("small", { class: "rm-muted" }, "Predicted: dashed red. True: solid green.");
    const toolbar = h("div", { class: "rm-toolbar" }, this.heading, this.showAll, legend, this.previous, this.next);
    return h("section", { class: "rm-gallery" }, toolbar, this.job.root, this.tiles);
  }

  #chooseScore(event) {
    const score = event.target.closest("[data-slice]");
    const isPress = event.type === "click" || event.key === "Enter";
    if (score && isPress) this.#show({ ...pick(this.#slice, KEPT), ...JSON.parse(score.dataset.slice) });
  }

  #sendToQueue = reported(async () => {
    if (!confirm(`Ask for another answer on these ${this.#total} items?`)) return;
    const count = await call("inspect/queue", { chosen: this.#slice });
    toast(`Sent ${count} items to the queue.`);
  });

  #export = reported(async (name) => {
    this.exporter.value = "";
    await call("inspect/export", { chosen: this.#slice, name });
    this.job.watch(true);
  });

  /** Shows the view that the address holds, or else the one from before. */
  #enter = reported(async () => {
    const { runs, slices } = await call("inspect/choices");
    this.empty.hidden = runs.length > 0;
    this.overview.hidden = runs.length === 0;
    this.detail.root.hidden = true;
    if (!runs.length) return;
    const { item, ...linked } = currentView().values;
    if (linked.value === NO_VALUE) linked.value = "";
    const slice = linked.run ? linked : this.#slice;
    const sliceKeys = [...new Set([...slices, slice.by ?? "label"])];
    setOptions(this.controls.run, runs);
    setOptions(this.controls.against, [["", "Compare with…"], ...runs.map((run) => [run, `against ${run}`])]);
    setOptions(this.controls.by, [["", "Slice by…"], ...sliceKeys.map((key) => [key, `by ${key}`])]);
    this.#scored = null;
    await this.#show(runs.includes(slice.run) ? slice : { run: runs[0] });
    const tile = this.#page.tiles.find(({ id }) => id === item);
    if (tile) this.#openDetail(tile);
  });

  #remember(more) {
    const value = this.#slice.value === "" ? NO_VALUE : this.#slice.value;
    if (isShown(this.root)) remember("inspect", { ...this.#slice, value, ...more });
  }

  #show = reported(async (slice) => {
    this.#slice = slice;
    this.#cursors = [null];
    for (const [name, control] of Object.entries(this.controls)) control.value = slice[name] ?? "";
    this.#remember();
    await Promise.all([this.#loadPage(), this.#loadScores()]);
  });

  async #loadScores() {
    const chosen = pick(this.#slice, SCOPE);
    const scope = JSON.stringify(SCOPE.map((key) => chosen[key]));
    if (this.#scored === scope) return;
    this.#scored = scope;
    this.scores.ariaBusy = true;
    const { html } = await call("inspect/scores", { chosen }, { signal: null }); // no time limit: a large run is slow
    if (this.#scored !== scope) return;
    this.scores.innerHTML = html; // the server's template has escaped every value
    this.scores.ariaBusy = false;
  }

  async #loadPage() {
    const slice = this.#slice;
    const after = this.#cursors.at(-1);
    const page = await call("inspect/page", { chosen: slice, after });
    if (slice !== this.#slice || after !== this.#cursors.at(-1)) return; // another page has been asked for since
    this.#page = page;
    this.#total = page.total ?? this.#total;
    const pageNumber = this.#cursors.length > 1 ? `, page ${this.#cursors.length}` : "";
    fill(this.heading, `${describeSlice(slice)}: ${this.#total.toLocaleString()}${pageNumber}`);
    this.showAll.hidden = Object.keys(slice).every((key) => KEPT.includes(key));
    this.previous.disabled = this.#cursors.length === 1;
    this.next.disabled = !page.next;
    const isComparison = Boolean(slice.against);
    const tiles = page.tiles.map((tile) => tileButton(tile, isComparison, () => this.#openDetail(tile)));
    this.tiles.classList.toggle("rm-pairs", isComparison);
    fill(this.tiles, tiles);
    this.tiles.scrollTop = 0;
  }

  /** Goes a page forwards (1) or back (-1), and returns whether it could. */
  #turn = reported(async (by) => {
    if (by > 0) {
      const { next } = this.#page;
      const isAlreadyLoading = this.#cursors.at(-1) === next;
      if (!next || isAlreadyLoading) return false;
      this.#cursors.push(next);
    } else {
      if (this.#cursors.length === 1) return false;
      this.#cursors.pop();
    }
    await this.#loadPage();
    return true;
  });

  #openDetail(tile) {
    this.overview.hidden = true;
    this.detail.root.hidden = false;
    this.detail.show(tile);
    this.#remember({ item: tile.id });
  }

  #leaveDetail = reported(async () => {
    this.overview.hidden = false;
    this.detail.root.hidden = true;
    this.#remember();
    if (!this.#scored) await Promise.all([this.#loadPage(), this.#loadScores()]); // a correction has changed them
  });

  /** Opens the next (1) or the previous (-1) item, turning the page if it has to. */
  async #step(by) {
    const position = this.#page.tiles.indexOf(this.detail.tile);
    let tile = this.#page.tiles[position + by];
    if (!tile) {
      const turned = await this.#turn(by);
      if (turned) tile = this.#page.tiles.at(by > 0 ? 0 : -1);
    }
    if (tile) this.#openDetail(tile);
  }
}

export const mount = async (root) => new Inspect(root, await call("me"));
