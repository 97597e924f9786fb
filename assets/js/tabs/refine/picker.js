// What Refine shows while no loop is open: items to start one from, and this person's earlier loops.

import { Grid } from "../../items/grid.js";
import { standingCaptions } from "../../items/tile.js";
import { call, goTo } from "../../lib/api.js";
import { button, clock, fill, h, reported, searchBox } from "../../lib/dom.js";

const NO_ITEMS = "No items here. Add the examples in the Library, or start from your own image below.";
const BEYOND_THE_GENERATOR =
  "Items that need something drawn are left out, since the generator cannot draw. Search finds them.";

function loopRow({ id, prompt, updated_at }, ondeleted) {
  const remove = reported(async () => {
    if (!confirm("Delete this loop and its history?")) return;
    await call(`loops/${id}/delete`, {});
    await ondeleted();
  });
  return h(
    "li",
    null,
    h("span", null, `${clock(updated_at)} · ${prompt}`),
    button("Open", null, () => goTo("refine", { loop: id })),
    button("Delete", null, remove),
  );
}

export class Picker {
  constructor() {
    this.search = searchBox(() => this.draw());
    this.grid = new Grid({ captions: standingCaptions, onopen: ({ id }) => goTo("refine", { item: id }) });
    this.note = h("p", { class: "rm-muted" });
    this.loops = h("div");
    const title = h("h3", { class: "rm-grow" }, "Choose an item to repair");
    const toolbar = h("div", { class: "rm-toolbar" }, title, this.search);
    this.root = h("div", { class: "rm-picker" }, toolbar, this.grid.root, this.note, this.loops);
  }

  draw = reported(async () => {
    const search = this.search.value;
    const { loops, shelf, beyond_the_generator: leftOut } = await call(`loops?${new URLSearchParams({ search })}`);
    const rows = loops.map((loop) => loopRow(loop, () => this.draw()));
    fill(this.loops, rows.length > 0 && [h("h3", null, "Your loops"), h("ul", { class: "rm-listing" }, rows)]);
    await this.grid.show({ load: (start, length) => call("library/page", { shelf, start, length }) });
    const nothing = this.grid.total === 0 && (search ? "No item matches." : NO_ITEMS);
    fill(this.note, leftOut ? BEYOND_THE_GENERATOR : nothing);
  });
}
