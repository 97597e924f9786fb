// The parts of one output's page: its pictures, its texts, and a row for each metric.

import { address } from "../../lib/api.js";
import { button, dialog, h } from "../../lib/dom.js";

const QUESTIONS = {
  RP: "Is the reasoning sound?",
  RV: "Does the picture show the right result?",
  RA: "Does the picture follow the reasoning?",
  VC: "Is the rest of the picture kept?",
  IQ: "Is the picture well made?",
  IR: "Is the intermediate picture right and useful?",
  AL: "Does the answer follow from that picture?",
  ACC: "Is the answer right? 5 for yes, 1 for no",
};

const SCORES = [1, 2, 3, 4, 5];

function figure(name, caption) {
  if (!name) return null;
  const image = () => h("img", { src: address(`images/${name}`), alt: caption });
  return h("figure", { onclick: () => dialog(caption, image()) }, image(), h("figcaption", null, caption));
}

export function casePictures(task, output) {
  const changed = output.changed === null ? "" : `: ${Math.round(100 * output.changed)}% of the pixels changed`;
  return h(
    "div",
    { class: "rm-rover-pictures" },
    task.images.map((name) => figure(name, "Input")),
    figure(output.image, `Output${changed}`),
    figure(task.target_image, "Target"),
  );
}

export function caseTexts(task, output) {
  const paragraph = (title, text) => text && h("p", null, h("b", null, `${title}: `), text);
  return h(
    "div",
    { class: "rm-rover-texts" },
    paragraph("Expected", task.target_description || task.answer),
    paragraph("Reasoning", output.reasoning),
    paragraph("Answer", output.answer),
    paragraph("Failed", output.error),
  );
}

function judgeOpinion({ hidden, score, reason }) {
  if (hidden) return h("span", { class: "rm-muted" }, "Shown once you have rated");
  if (reason === null) return "Not judged";
  return [h("b", null, `Judge: ${score ?? "missing"}`), ` ${reason}`];
}

/** `marked` is the index of the row that the digit keys rate, or null. `onrate` is given a score and a row's index. */
export function metricTable(metrics, marked, onrate) {
  const row = (entry, index) => {
    const scoreButton = (score) =>
      button(score, null, () => onrate(score, index), { "aria-pressed": String(score === entry.mine) });
    return h(
      "tr",
      { "aria-current": index === marked && "true" },
      h("th", null, h("b", null, entry.metric), ` ${QUESTIONS[entry.metric]}`),
      h("td", null, SCORES.map(scoreButton)),
      h("td", null, judgeOpinion(entry)),
    );
  };
  return h("table", { class: "rm-table rm-text" }, metrics.map(row));
}
