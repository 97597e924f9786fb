// A slice of a run's scored items, in words.

import { OUTCOMES } from "../../items/tile.js";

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
