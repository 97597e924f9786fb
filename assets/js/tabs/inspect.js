// The Inspect tab: a run's scores, and the pictures behind any of them. The address holds the whole view.

import { Browser } from "../items/browser.js";
import { outcomeCaptions } from "../items/tile.js";
import { call, currentView, goTo, remember } from "../lib/api.js";
import { button, fill, h, reported, searchBox, select, setOptions, toast } from "../lib/dom.js";
import { describeSlice } from "./inspect/slices.js";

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
  #runs = [];
  #scored = null; // the scope that the scores on screen are for

  constructor(root, me) {
    this.browser = new Browser("inspect", me, {
      captions: outcomeCaptions,
      show: (view, isSame) => this.#show(view, isSame),
      selection: () => ({ slice: this.#slice }),
      positionOf: (item) => call("inspect/position", { chosen: this.#slice, item }),
      runs: () => [this.browser.view.run, this.browser.view.against].filter(Boolean),
      onpick: () => this.#drawHeading(),
    });
    const choose = (event) => this.#chooseScore(event);
    this.scores = h("div", { class: "rm-scores", onclick: choose, onkeydown: choose });
    this.toolbar = this.#buildToolbar();
    this.problem = h("p", { class: "rm-problem", role: "alert" });
    this.body = h("div", { class: "rm-inspect" }, this.scores, this.#buildGallery());
    this.empty = h(
      "div",
      { class: "rm-empty", hidden: true },
      h("h2", null, "There is no run to inspect"),
      h("p", null, "Scores need a verifier's predictions and some annotations."),
      me.role === "admin" && button("Run a verifier", null, () => goTo("verify")),
    );
    fill(this.browser.overview, this.toolbar, this.problem, this.body, this.empty);
    fill(root, this.browser.root);
    this.browser.start();
  }

  #go(slice) {
    this.browser.go({ ...slice, value: slice.value === "" ? NO_VALUE : slice.value });
  }

  #buildToolbar() {
    const narrow = (name) => (value) => this.#go({ ...this.#slice, [name]: value || undefined });
    // Other scores have other slices, so the one that was clicked is dropped.
    const rescope = (name) => (value) => this.#go({ ...pick(this.#slice, KEPT), [name]: value || undefined });
    this.controls = {
      run: select("Run", [], rescope("run")),
      against: select("Compare with", [], rescope("against")),
      by: select("Slice by", [], rescope("by")),
      include_trained: select("Training images", TRAINING_IMAGES, rescope("include_trained")),
      search: searchBox(narrow("search")),
      sort: select("Sort", SORTS, narrow("sort")),
    };
    const right = [this.browser.actions.menu, button("Copy link", null, copyLink)];
    return h("div", { class: "rm-toolbar" }, Object.values(this.controls), h("span", { class: "rm-grow" }), right);
  }

  #buildGallery() {
    const { grid, actions } = this.browser;
    this.heading = h("b", { class: "rm-grow" });
    this.showAll = button("Show all", null, () => this.#go(pick(this.#slice, KEPT)));
    const legend = h("small", { class: "rm-muted" }, "Predicted: dashed red. True: solid green.");
    const toolbar = h("div", { class: "rm-toolbar" }, this.heading, this.showAll, legend);
    return h("section", { class: "rm-gallery" }, toolbar, actions.job.root, grid.root);
  }

  #chooseScore(event) {
    const score = event.target.closest("[data-slice]");
    const isPress = event.type === "click" || event.key === "Enter";
    if (score && isPress) this.#go({ ...pick(this.#slice, KEPT), ...JSON.parse(score.dataset.slice) });
  }

  /** `isSame` means that the items may have changed, and the view has not. */
  async #show(view, isSame) {
    if (isSame || !this.#runs.includes(view.run)) {
      await this.#loadChoices(view);
      if (this.browser.view !== view) return;
    }
    this.empty.hidden = this.#runs.length > 0;
    this.toolbar.hidden = !this.empty.hidden;
    this.body.hidden = !this.empty.hidden;
    if (!this.#runs.length) return;
    if (!view.run) {
      view.run = this.#runs[0];
      remember("inspect", { ...view, item: currentView().values.item });
    }
    const slice = { ...view, ...(view.value === NO_VALUE && { value: "" }) };
    this.#slice = slice;
    for (const [name, control] of Object.entries(this.controls)) control.value = slice[name] ?? "";
    const unknown = [slice.run, slice.against].find((run) => run && !this.#runs.includes(run));
    fill(this.problem, unknown && `There is no run "${unknown}" here, or it is archived. Choose one above.`);
    this.body.hidden = Boolean(unknown);
    if (!unknown) await Promise.all([this.#loadTiles(slice, isSame), this.#loadScores()]);
  }

  async #loadChoices({ by }) {
    const { runs, slices } = await call("inspect/choices");
    const sliceKeys = [...new Set([...slices, by ?? "label"])];
    this.#runs = runs;
    this.#scored = null;
    setOptions(this.controls.run, runs);
    setOptions(this.controls.against, [["", "Compare with…"], ...runs.map((run) => [run, `against ${run}`])]);
    setOptions(this.controls.by, [["", "Slice by…"], ...sliceKeys.map((key) => [key, `by ${key}`])]);
  }

  #loadScores = reported(async () => {
    const chosen = pick(this.#slice, SCOPE);
    const scope = JSON.stringify(SCOPE.map((key) => chosen[key]));
    if (this.#scored === scope) return;
    this.#scored = scope;
    this.scores.ariaBusy = true;
    const { html } = await call("inspect/scores", { chosen }, { signal: null }); // no time limit: a large run is slow
    if (this.#scored !== scope) return;
    this.scores.innerHTML = html; // the server's template has escaped every value
    this.scores.ariaBusy = false;
  });

  async #loadTiles(slice, keepsPlace) {
    const { grid } = this.browser;
    const load = (start, length) => call("inspect/page", { chosen: slice, start, length });
    try {
      await grid.show({ load, pairs: Boolean(slice.against) }, { keepsPlace });
    } catch (error) {
      if (slice !== this.#slice) return;
      fill(this.problem, error.message);
      await grid.show({ load: async () => ({ total: 0, tiles: [] }) });
    }
    this.#drawHeading();
  }

  #drawHeading() {
    const { total, picked } = this.browser.grid;
    fill(
      this.heading,
      `${describeSlice(this.#slice)}: ${total.toLocaleString()}`,
      picked.size > 0 && `, ${picked.size} selected`,
    );
    this.showAll.hidden = Object.keys(this.#slice).every((key) => KEPT.includes(key));
  }
}

export const mount = async (root) => new Inspect(root, await call("me"));
