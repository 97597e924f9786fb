// The dialog in which an item's prompt and meta are corrected.

import { call } from "../lib/api.js";
import { dialog, h } from "../lib/dom.js";
import { metaChange } from "./actions.js";

const isOneLine = (value) => typeof value === "string" && !value.includes("\n");
export const metaLines = (meta) =>
  Object.entries(meta).map(([key, value]) => `${key}=${isOneLine(value) ? value : JSON.stringify(value)}`);

/** Only the lines that were touched, so that the others keep their types, and other people's changes stay. */
export function metaChanges(meta, text) {
  const before = metaLines(meta);
  const after = text.split("\n").filter((line) => line.trim());
  const removed = Object.keys(meta).filter((_, at) => !after.includes(before[at]));
  const written = after.filter((line) => !before.includes(line)).map(metaChange);
  return Object.assign(Object.fromEntries(removed.map((key) => [key, null])), ...written);
}

/** `onsaved` is given the item as it then is. */
export function editItem(item, onsaved) {
  const prompt = h("textarea", { rows: 4, maxlength: 20000, "aria-label": "Prompt" });
  const meta = h("textarea", { rows: 5, "aria-label": "Meta", placeholder: "generator=sdxl" });
  prompt.value = item.prompt;
  meta.value = metaLines(item.meta).join("\n");
  const untouched = prompt.value; // a field has its own line endings
  let basedOn = item.prompt;
  const problem = h("p", { class: "rm-problem", role: "alert" });
  const onsubmit = async (event) => {
    event.preventDefault();
    try {
      const reworded = prompt.value !== untouched && { prompt: prompt.value, based_on: basedOn };
      const amendment = { meta: metaChanges(item.meta, meta.value) };
      onsaved(await call("library/edit", { item: item.pk, amendment, ...reworded }));
      box.close();
    } catch (error) {
      problem.textContent = error.message;
      if (error.status !== 409) return;
      basedOn = (await call(`library/item?${new URLSearchParams({ item: item.id })}`)).prompt;
      problem.append(` It now reads "${basedOn}". Save again to replace that.`);
    }
  };
  const form = h(
    "form",
    { class: "rm-form", onsubmit },
    h("label", null, "Prompt", prompt),
    h("small", { class: "rm-muted" }, "What was said of the old prompt stays in the history, and counts no more."),
    h("label", null, "Meta, one key=value a line", meta),
    problem,
    h("button", { class: "rm-primary" }, "Save changes"),
  );
  const box = dialog(`Edit ${item.id}`, form);
  prompt.focus();
}
