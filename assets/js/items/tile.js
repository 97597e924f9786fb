// One item in a grid: its picture with its boxes, its prompt, and what has been said of it.

import { address } from "../lib/api.js";
import { h, joined, svg } from "../lib/dom.js";

export const OUTCOMES = {
  right_pass: "Right pass",
  located: "Right and located",
  right_fail: "Right, no box to find",
  misplaced: "Right verdict, wrong place",
  false_pass: "False pass",
  false_alarm: "False alarm",
  no_answer: "No answer",
};

function thumbnail(tile, prediction) {
  const rectangles = (kind, boxes = []) =>
    boxes.map(([x1, y1, x2, y2]) => svg("rect", { class: kind, x: x1, y: y1, width: x2 - x1, height: y2 - y1 }));
  const image = h("img", { src: address(`thumbnails/${tile.image}`), alt: "", draggable: "false" });
  const boxes = [rectangles("rm-true", tile.truth?.boxes), rectangles("rm-predicted", prediction?.boxes)];
  return h("div", { class: "rm-thumbnail" }, image, svg("svg", { viewBox: `0 0 ${tile.width} ${tile.height}` }, boxes));
}

const rounded = (number) => (number == null ? "" : Number(number.toPrecision(3)).toFixed(2));

/** For Inspect: how each run's prediction fared. */
export function outcomeCaptions({ predictions }) {
  return predictions.toReversed().map(({ run, outcome, p_false, score }) => {
    const isBareScore = outcome === "no_answer" && score != null;
    const text = isBareScore ? `Score ${rounded(score)}` : joined(" · ", OUTCOMES[outcome], rounded(p_false));
    return h("small", null, predictions.length > 1 && `${run}: `, text);
  });
}

/** For the Library: the verdict and whose it is, the score and the state. */
export function standingCaptions({ truth, predictions: [prediction], state, id, tags }) {
  const answer = (truth ?? prediction)?.answer;
  const word = truth ? ["✗ Has errors", "✓ Matches"] : ["✗ Predicted fail", "✓ Predicted pass"];
  const kind = answer ? "rm-pass" : "rm-fail";
  const verdict = answer == null ? "No verdict" : h("b", { class: kind }, word[Number(answer)]);
  return [
    h("small", null, verdict, prediction?.score != null && ` · ${rounded(prediction.score)}`),
    h("small", null, joined(" · ", state, id, ...tags.map((tag) => `#${tag}`))),
  ];
}

/** Of two runs, the one that is compared against comes first, so that it reads as before and after. */
export function tileContent(tile, captions) {
  const predictions = tile.predictions.length ? tile.predictions.toReversed() : [null];
  const thumbnails = predictions.map((prediction) => thumbnail(tile, prediction));
  return [h("div", { class: "rm-row" }, thumbnails), h("span", null, tile.caption), captions(tile)];
}
