// Verdicts and revisions in words, and the dialogs that show them in full.

import { button, clock, dialog, h, joined } from "../lib/dom.js";
import { fails } from "./spans.js";

function describeAnswer({ answer, boxes, claims, status }) {
  if (answer === null) return status ? `no answer (${status})` : "no answer";
  if (answer) return "matches";
  const errors = boxes.length || (claims ?? []).filter(fails).length;
  if (errors === 0) return "wrong as a whole";
  return errors === 1 ? "1 error" : `${errors} errors`;
}

export function describeVerdict(verdict) {
  const { p_false, score } = verdict;
  const doubt = p_false != null && `p_false ${p_false.toFixed(2)}`;
  const isGraded = score != null && (p_false == null || verdict.claims?.length > 0); // or it is only 1 − p_false
  return joined(", ", describeAnswer(verdict), doubt, isGraded && `score ${score.toFixed(2)}`);
}

export function verdictClass(verdict) {
  if (verdict?.answer == null) return "rm-unsure";
  return verdict.answer ? "rm-pass" : "rm-fail";
}

export function showReasoning(verdict) {
  const texts = { Explanation: verdict.explanation, Reasoning: verdict.reasoning, "Raw reply": verdict.raw };
  const sections = Object.entries(texts)
    .filter(([, text]) => text)
    .map(([title, text]) => [h("h3", null, title), h("pre", null, text)]);
  dialog(`The verifier: ${describeVerdict(verdict)}`, sections.length ? sections : "It gave no reasons.");
}

export function describeRevision(revision) {
  if (revision.kind === "skip") return `skipped: ${revision.comment || "no reason given"}`;
  if (revision.kind === "returned") return `sent back by ${revision.reviewer}: ${revision.comment}`;
  if (revision.kind === "review") return `reviewed: ${describeVerdict(revision)}`;
  return describeVerdict(revision);
}

/** Lists an item's revisions, any of which can be put back in the editor. `earlier` goes below them. */
export function showRevisions(revisions, editor, earlier = []) {
  const restore = (revision) => {
    editor.sheet.adopt(revision);
    box.close();
  };
  const row = (revision) => {
    const summary = joined(" · ", clock(revision.created_at), revision.annotator, describeRevision(revision));
    const restoreButton = revision.answer != null && button("Restore", null, () => restore(revision));
    return h("li", null, h("span", null, summary), restoreButton);
  };
  const list = h("ul", { class: "rm-listing" }, revisions.toReversed().map(row));
  const note = h("p", { class: "rm-muted" }, "Saving a restored revision adds a new one. None is ever removed.");
  const box = dialog("Revisions", revisions.length ? [list, note] : h("p", null, "This prompt has none yet."), earlier);
}
