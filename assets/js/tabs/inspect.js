// The Inspect tab: a run's scores, and the pictures behind any of them. The address holds the whole view.

import { address, call, currentView, goTo, remember } from "../lib/api.js";
import {
  button,
  fill,
  h,
  isShown,
  reported,
  searchBox,
  select,
  setOptions,
  svg,
  toast,
  whenShown,
} from "../lib/dom.js";
import { JobView } from "../lib/job.js";
import { Detail, OUTCOMES } from "./inspect/detail.js";

const SCOPE = ["run", "against", "by", "include_trained"]; // what the scores depend on
const KEPT = [...SCOPE, "search", "sort"]; // what a click on a score leaves as it is
const ONLY = {
  wrong: "Wrong verdicts",
  boxed: "Items with true boxes",
  blind: "Blind items",
  primed: "Annotated from this run",
  synthetic: "Synthetic truth",
  doubted: "Likely annotation mistakes",
};
const EXPORTS = ["jsonl", "sft", "m1", "coco", "csv"];
const pick = (object, keys) => Object.fromEntries(Object.entries(object).filter(([key]) => keys.includes(key)));

function describeSlice({ outcome, only, by, value, change, measure, confidence, below_iou: below }) {
  const parts = [
    OUTCOMES[outcome],
    ONLY[only],
    value != null && `${by} = ${value || "(none)"}`,
    change && `${measure}: ${change.replace("_", " ")}`,
    confidence != null && `p_false ${confidence / 10} to ${(Number(confidence) + 1) / 10}`,
    below != null && `IoU below ${below}`,
  ];
  return parts.filter(Boolean).join(", ") || "All scored items";
}

function thumbnail(tile, prediction) {
  const rectangles = (kind, boxes) =>
    boxes.map(({ bbox: [x1, y1, x2, y2] }) =>
      svg("rect", { class: kind, x: x1, y: y1, width: x2 - x1, height: y2 - y1 }),
    );
  const image = svg("image", {
    href: address(`thumbnails/${tile.image}`),
    width: tile.width,
    height: tile.height,
    preserveAspectRatio: "none",
  });
  return svg(
    "svg",
    { viewBox: `0 0 ${tile.width} ${tile.height}` },
    image,
    rectangles("rm-true", tile.truth.boxes),
    rectangles("rm-predicted", prediction?.boxes ?? []),
  );
}

class Inspect {
  #slice = {};
  #cursors = [null]; // where each page so far began
  #page = { tiles: [], next: null };
  #total = 0;
  #scored = null; // the scope that the scores on screen are for

  constructor(root, me) {
    this.root = root;
    const set =
      (name, base = () => this.#slice) =>
      (value) =>
        this.#show({ ...base(), [name]: value || undefined });
    const rescope = (name) => set(name, () => pick(this.#slice, KEPT));
    this.controls = {
      run: select("Run", [], rescope("run")),
      against: select("Compare with", [], rescope("against")),
      by: select("Slice by", [], rescope("by")),
      include_trained: select(
        "Training images",
        [
          ["", "Without its training images"],
          ["true", "With its training images"],
        ],
        rescope("include_trained"),
      ),
      sort: select(
        "Sort",
        [
          ["", "Confidently wrong first"],
          ["import", "In import order"],
        ],
        set("sort"),
      ),
      search: searchBox(set("search")),
    };
    const choose = (event) => {
      const chosen = event.target.closest("[data-slice]");
      if (chosen && (event.type === "click" || event.key === "Enter"))
        this.#show({ ...pick(this.#slice, KEPT), ...JSON.parse(chosen.dataset.slice) });
    };
    this.scores = h("div", { class: "rm-scores", onclick: choose, onkeydown: choose });
    this.heading = h("b", { class: "rm-grow" });
    this.tiles = h("div", { class: "rm-tiles" });
    this.turns = [button("Previous", null, () => this.#turn(-1)), button("Next", null, () => this.#turn(1))];
    this.job = new JobView("my-slice");
    const queue = reported(
      async () =>
        confirm(`Ask for another answer on these ${this.#total} items?`) &&
        toast(`Sent ${await call("inspect/queue", { chosen: this.#slice })} items to the queue.`),
    );
    const exporter = select(
      "Export this slice",
      [["", "Export…"], ...EXPORTS.map((name) => [name])],
      reported(async (name) => {
        exporter.value = "";
        await call("inspect/export", { chosen: this.#slice, name });
        this.job.watch(true);
      }),
    );
    const link = button(
      "Copy link",
      null,
      () =>
        navigator.clipboard?.writeText(location.href).then(() => toast("The link is copied.")) ??
        prompt("The link to this view", location.href),
    );
    const { sort, search, ...scope } = this.controls;
    this.everything = button("Show all", null, () => this.#show(pick(this.#slice, KEPT)));
    const legend = h("small", { class: "rm-muted" }, "Predicted: dashed red. True: solid green.");
    const gallery = h(
      "section",
      { class: "rm-gallery" },
      h("div", { class: "rm-toolbar" }, this.heading, this.everything, legend, this.turns),
      this.job.root,
      this.tiles,
    );
    const toolbar = h(
      "div",
      { class: "rm-toolbar" },
      Object.values(scope),
      search,
      sort,
      h("span", { class: "rm-grow" }),
      button("To the queue", null, queue),
      me.role === "admin" && exporter,
      link,
    );
    this.overview = h("div", null, toolbar, h("div", { class: "rm-inspect" }, this.scores, gallery));
    this.detail = new Detail(me.labels, {
      step: (by) => this.#step(by),
      leave: () => this.#leaveDetail(),
      corrected: () => (this.#scored = null),
    });
    this.empty = h(
      "div",
      { class: "rm-empty", hidden: true },
      h("h2", null, "There is no run to inspect"),
      h("p", null, "Scores need a verifier's predictions and some annotations."),
      me.role === "admin" && button("Run a verifier", null, () => goTo("verify")),
    );
    fill(root, this.overview, this.detail.root, this.empty);
    addEventListener("hashchange", () => isShown(root) && currentView().tab === "inspect" && this.#enter());
    whenShown(root, () => this.detail.editor.sheet.changed || this.#enter());
  }

  #enter = reported(async () => {
    const { runs, slices } = await call("inspect/choices");
    [this.empty.hidden, this.overview.hidden, this.detail.root.hidden] = [runs.length > 0, !runs.length, true];
    if (!runs.length) return;
    const { item, ...linked } = currentView().values;
    const slice = linked.run ? { ...linked, ...(linked.value === " " && { value: "" }) } : this.#slice;
    setOptions(
      this.controls.run,
      runs.map((run) => [run]),
    );
    setOptions(this.controls.against, [["", "Compare with…"], ...runs.map((run) => [run, `against ${run}`])]);
    setOptions(this.controls.by, [
      ["", "Slice by…"],
      ...[...new Set([...slices, slice.by ?? "label"])].map((key) => [key, `by ${key}`]),
    ]);
    this.#scored = null;
    await this.#show(runs.includes(slice.run) ? slice : { run: runs[0] });
    const tile = this.#page.tiles.find(({ id }) => id === item);
    if (tile) this.#openDetail(tile);
  });

  #remember(more) {
    const { value } = this.#slice;
    if (isShown(this.root)) remember("inspect", { ...this.#slice, value: value === "" ? " " : value, ...more });
  }

  #show = reported(async (slice) => {
    [this.#slice, this.#cursors] = [slice, [null]];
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
    const { html } = await call("inspect/scores", { chosen }, { signal: null });
    // The server's template has escaped every value.
    if (this.#scored === scope) Object.assign(this.scores, { innerHTML: html, ariaBusy: false });
  }

  async #loadPage() {
    const [slice, after] = [this.#slice, this.#cursors.at(-1)];
    const page = await call("inspect/page", { chosen: slice, after });
    if (slice !== this.#slice || after !== this.#cursors.at(-1)) return;
    [this.#page, this.#total] = [page, page.total ?? this.#total];
    const pageNumber = this.#cursors.length > 1 ? `, page ${this.#cursors.length}` : "";
    fill(this.heading, `${describeSlice(slice)}: ${this.#total.toLocaleString()}${pageNumber}`);
    this.everything.hidden = Object.keys(slice).every((key) => KEPT.includes(key));
    [this.turns[0].disabled, this.turns[1].disabled] = [this.#cursors.length === 1, !page.next];
    const caption = (one) =>
      h(
        "small",
        null,
        slice.against ? `${one.run}: ` : "",
        OUTCOMES[one.outcome],
        one.p_false !== null && ` · ${one.p_false.toFixed(2)}`,
      );
    const tile = (one) => {
      const judged = one.predictions.toReversed().filter(Boolean);
      const content = [
        h(
          "div",
          { class: "rm-row" },
          judged.map((prediction) => thumbnail(one, prediction)),
        ),
        h("span", null, one.prompt || one.question),
        judged.map(caption),
      ];
      return button(content, null, () => this.#openDetail(one), { class: "rm-tile", "data-item": one.id });
    };
    this.tiles.classList.toggle("rm-pairs", Boolean(slice.against));
    fill(this.tiles, page.tiles.map(tile));
    this.tiles.scrollTop = 0;
  }

  #turn = reported(async (by) => {
    if (by > 0 ? !this.#page.next || this.#cursors.at(-1) === this.#page.next : this.#cursors.length === 1)
      return false;
    if (by > 0) this.#cursors.push(this.#page.next);
    else this.#cursors.pop();
    await this.#loadPage();
    return true;
  });

  #openDetail(tile) {
    [this.overview.hidden, this.detail.root.hidden] = [true, false];
    this.detail.show(tile);
    this.#remember({ item: tile.id });
  }

  #leaveDetail = reported(async () => {
    [this.overview.hidden, this.detail.root.hidden] = [false, true];
    this.#remember();
    if (!this.#scored) await Promise.all([this.#loadPage(), this.#loadScores()]);
  });

  async #step(by) {
    const next =
      this.#page.tiles[this.#page.tiles.indexOf(this.detail.tile) + by] ??
      ((await this.#turn(by)) && this.#page.tiles.at(by > 0 ? 0 : -1));
    if (next) this.#openDetail(next);
  }
}

export const mount = async (root) => new Inspect(root, await call("me"));
