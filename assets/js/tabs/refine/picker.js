// What Refine shows while no loop is open: items to start one from, and this person's earlier loops.

import { address, call, goTo } from "../../lib/api.js";
import { button, clock, fill, h, reported, searchBox } from "../../lib/dom.js";

const NO_ITEMS = "No items here. Add the examples on the Data tab, or start from your own image below.";
const BEYOND_THE_GENERATOR =
  "Items that need something drawn are left out, since the generator cannot draw. Search finds them.";

function itemTile({ id, image, prompt, question }) {
  const content = [h("img", { src: address(`thumbnails/${image}`), alt: "" }), h("span", null, prompt || question)];
  return button(content, null, () => goTo("refine", { item: id }), { class: "rm-tile", "data-item": id });
}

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

export const drawPicker = reported(async (root, search = "") => {
  const { loops, items, beyond_the_generator: leftOut } = await call(`loops?${new URLSearchParams({ search })}`);
  const searchField = searchBox((words) => drawPicker(root, words));
  searchField.value = search;
  const title = h("h3", { class: "rm-grow" }, "Choose an item to repair");
  const tiles = h("div", { class: "rm-tiles rm-small" }, items.map(itemTile));
  const rows = loops.map((loop) => loopRow(loop, () => drawPicker(root)));
  fill(
    root,
    h("div", { class: "rm-toolbar" }, title, searchField),
    items.length ? tiles : !leftOut && h("p", { class: "rm-note" }, NO_ITEMS),
    leftOut > 0 && h("p", { class: "rm-muted" }, BEYOND_THE_GENERATOR),
    rows.length > 0 && [h("h3", null, "Your loops"), h("ul", { class: "rm-listing" }, rows)],
  );
});
