// The filmstrip: one frame for each step of a loop.

import { describeVerdict, verdictClass } from "../../editor/verdicts.js";
import { address } from "../../lib/api.js";
import { button, h, joined } from "../../lib/dom.js";

const OUTCOMES = { rolled_back: "rolled back", outvoted: "not chosen", failed: "failed", pending: "in progress" };

function describeStep({ correction, is_annotated, verdict, note }) {
  if (correction) return `${describeVerdict(correction)} (${is_annotated ? "annotated" : "yours"})`;
  return verdict ? describeVerdict(verdict) : note;
}

/** `shownIndex` is the step on display. `onchoose` is given the index of a frame that is clicked. */
export function filmFrames({ steps, best, is_chosen }, shownIndex, onchoose) {
  return steps.map((step, index) => {
    const title = joined(
      " · ",
      index === 0 ? "Start" : `Round ${step.round}`,
      index === best && steps.length > 1 && (is_chosen ? "★ your choice" : "★ best"),
      OUTCOMES[step.outcome],
    );
    const tooltip = joined(
      ". ",
      step.note,
      step.seed !== null && `Seed ${step.seed}`,
      step.parent !== null && `From round ${steps[step.parent].round}`,
    );
    const content = [
      step.image && h("img", { src: address(`thumbnails/${step.image}`), alt: "" }),
      h("span", null, h("b", null, title), h("small", null, describeStep(step))),
    ];
    const frame = button(content, null, () => onchoose(index), {
      class: verdictClass(step.correction ?? step.verdict),
      title: tooltip,
      "aria-current": index === shownIndex && "true",
    });
    return h("li", null, frame);
  });
}
