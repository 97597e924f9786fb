// Above the editor: the order and filter of the queue, the progress, and whether everything is saved.

import { fill, h, joined, searchBox, select } from "../../lib/dom.js";

const ORDERS = [
  ["import", "In import order"],
  ["random", "At random"],
  ["uncertain", "Least certain first"],
];
const FILTERS = [
  ["any", "Any prediction"],
  ["fail", "Predicted to fail"],
  ["pass", "Predicted to pass"],
  ["none", "No answer yet"],
];
const POOLS = [
  ["", "To do"],
  ["all", "Also finished ones"],
];

function describeSaving(unsaved, problem) {
  const waiting = unsaved > 0 && `${unsaved} not saved yet`;
  if (!problem) return waiting || "All saved";
  return joined(". ", waiting, problem.status ? problem.message : "Reconnecting…");
}

export class Toolbar {
  /** `onchange` is given the fields of the view that were changed. */
  constructor(role, view, onchange, buttons) {
    const order = select("Order", ORDERS, (value) => onchange({ order: value }));
    const filter = select("Filter", FILTERS, (value) => onchange({ predicted: value }));
    const pool = select("Items", POOLS, (value) => onchange({ finished: Boolean(value) }));
    const search = searchBox((value) => onchange({ search: value }));
    order.value = view.order ?? "import";
    filter.value = view.predicted ?? "any";
    pool.value = view.finished ? "all" : "";
    search.value = view.search ?? "";

    this.meter = h("progress", { "aria-label": "Items done" });
    this.count = h("span", { class: "rm-count" });
    this.saving = h("span", { class: "rm-saving", role: "status" });
    const left = [order, filter, role !== "annotator" && pool, search];
    const right = [this.meter, this.count, this.saving, buttons];
    this.root = h("div", { class: "rm-toolbar" }, left, h("span", { class: "rm-grow" }), right);
  }

  draw({ outbox, problem, progress }) {
    this.saving.className = `rm-saving ${problem ? "rm-problem" : ""}`;
    this.saving.dataset.unsaved = outbox.size;
    fill(this.saving, describeSaving(outbox.size, problem));
    if (!progress) return;
    const total = progress.done + progress.open;
    this.meter.max = total || 1;
    this.meter.value = progress.done;
    fill(this.count, `${progress.done.toLocaleString()} of ${total.toLocaleString()}`);
  }
}
