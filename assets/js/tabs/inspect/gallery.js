// A slice of a run's scored items: its name in words, and a tile for each item.

import { address } from "../../lib/api.js";
import { button, h, svg } from "../../lib/dom.js";

export const OUTCOMES = {
  right_pass: "Right pass",
  located: "Right and located",
  right_fail: "Right, no box to find",
  misplaced: "Right verdict, wrong place",
  false_pass: "False pass",
  false_alarm: "False alarm",
  no_answer: "No answer",
};
const ONLY = {
  wrong: "Wrong verdicts",
  boxed: "Items with true boxes",
  blind: "Blind items",
  primed: "Annotated from this run",
  synthetic: "Synthetic truth",
  doubted: "Likely annotation mistakes",
};

export function describeSlice(slice) {
  const { outcome, only, by, value, change, measure, confidence, below_iou: below, claim_kind: kind } = slice;
  const parts = [
    OUTCOMES[outcome],
    ONLY[only],
    kind && `Misjudged claims: ${kind}`,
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

function caption({ run, outcome, p_false, score }, namesRun) {
  if (outcome === "no_answer" && score != null)
    return h("small", null, namesRun && `${run}: `, `Score ${score.toFixed(2)}`);
  const confidence = p_false !== null && ` · ${p_false.toFixed(2)}`;
  return h("small", null, namesRun && `${run}: `, OUTCOMES[outcome], confidence);
}

/** When two runs are compared, the one compared against comes first, so that it reads as before and after. */
export function tileButton(tile, isComparison, onclick) {
  const predictions = tile.predictions.toReversed().filter(Boolean);
  const thumbnails = predictions.map((prediction) => thumbnail(tile, prediction));
  const captions = predictions.map((prediction) => caption(prediction, isComparison));
  const content = [h("div", { class: "rm-row" }, thumbnails), h("span", null, tile.prompt || tile.question), captions];
  return button(content, null, onclick, { class: "rm-tile", "data-item": tile.id });
}
