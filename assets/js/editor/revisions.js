// The list of an item's revisions, any of which can be put back in the editor.

import { button, clock, dialog, h } from "../lib/dom.js";
import { describeVerdict } from "./editor.js";
import { answerOf } from "./sheet.js";

export function describeRevision(revision) {
  if (revision.kind === "skip") return `skipped: ${revision.comment || "no reason given"}`;
  if (revision.kind === "returned") return `sent back by ${revision.reviewer}: ${revision.comment}`;
  return (revision.kind === "review" ? "reviewed: " : "") + describeVerdict(revision);
}

export function showRevisions(revisions, editor) {
  const restore = (revision) => () => {
    editor.sheet.edit((next) => Object.assign(next, answerOf(revision)));
    box.close();
  };
  const row = (revision) =>
    h(
      "li",
      null,
      h(
        "span",
        null,
        [clock(revision.created_at), revision.annotator, describeRevision(revision)].filter(Boolean).join(" · "),
      ),
      revision.answer != null && button("Restore", null, restore(revision)),
    );
  const list = h("ul", { class: "rm-listing" }, revisions.toReversed().map(row));
  const box = dialog(
    "Revisions",
    revisions.length
      ? [list, h("p", { class: "rm-muted" }, "Saving a restored revision adds a new one. None is ever removed.")]
      : "This item has none yet.",
  );
}
