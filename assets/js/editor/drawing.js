// Boxes as SVG, in screen pixels. Each has a dark and a light edge, so it shows on any image, and says what it is.

import { svg } from "../lib/dom.js";

const COLOURS = [
  "#ff5a5f",
  "#ffb000",
  "#22d3ee",
  "#c084fc",
  "#a3e635",
  "#fb7185",
  "#60a5fa",
  "#fdba74",
  "#34d399",
  "#f0abfc",
];
const TAG_HEIGHT = 18;
const CHARACTER_WIDTH = 7.25; // of 12px monospace

export const colourOf = (label, labels) => COLOURS[Object.keys(labels).indexOf(label) % COLOURS.length] ?? "#e4e4e7";

const frame = ([x1, y1, x2, y2], attributes) =>
  svg("rect", { x: x1, y: y1, width: x2 - x1, height: y2 - y1, ...attributes });

function tag(text, x, y, colour, attributes) {
  const width = 8 + CHARACTER_WIDTH * [...text].reduce((sum, letter) => sum + (letter > "\u2e7f" ? 2 : 1), 0);
  const plate = frame([x, y, x + width, y + TAG_HEIGHT], { fill: colour });
  return svg("g", { class: "rm-tag", ...attributes }, plate, svg("text", { x: x + 4, y: y + 13 }, text));
}

/** One of the answer's own boxes. Its tag is a handle to move it by. */
export function drawBox(corners, { index, text, colour, selected }) {
  const [x1, y1, x2, y2] = corners;
  const [xs, ys] = [
    [x1, (x1 + x2) / 2, x2],
    [y1, (y1 + y2) / 2, y2],
  ];
  const roomy = Math.min(x2 - x1, y2 - y1) > 40;
  const spots = xs.flatMap((x, i) => ys.map((y, j) => [x, y, i !== 1 && j !== 1, i === 1 && j === 1]));
  const handles = spots.filter(([, , isCorner, isCentre]) => selected && !isCentre && (isCorner || roomy));
  return svg(
    "g",
    { class: `rm-box ${selected ? "rm-selected" : ""}` },
    frame(corners, { class: "rm-halo" }),
    frame(corners, { class: "rm-edge", stroke: colour }),
    tag(text, Math.max(x1 + 5, 0), Math.max(y1 - TAG_HEIGHT - 3, 0), colour, { "data-box": index }),
    handles.map(([x, y]) => frame([x - 4, y - 4, x + 4, y + 4], { class: "rm-handle" })),
  );
}

/** A box that cannot be edited: a prediction's ghost, or another person's. `row` keeps their tags apart. */
export function drawOverlay(corners, { text, colour = "#fff", dash = "5 4", row = 0 }) {
  return svg(
    "g",
    { class: "rm-ghost" },
    frame(corners, { class: "rm-halo" }),
    frame(corners, { class: "rm-edge", stroke: colour, "stroke-dasharray": dash }),
    text && tag(text, corners[0] + 2, corners[3] - (TAG_HEIGHT + 2) * (row + 1), colour),
  );
}
