// Boxes as SVG, in screen pixels. Each has a dark and a light edge, so it shows on any image, and says what it is.

import { joined, svg } from "../lib/dom.js";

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
const UNKNOWN_LABEL_COLOUR = "#e4e4e7";
const TAG_HEIGHT = 18;
const CHARACTER_WIDTH = 7.25; // of 12px monospace

export function colourOf(label, labels) {
  const index = [...labels.keys()].indexOf(label);
  return index < 0 ? UNKNOWN_LABEL_COLOUR : COLOURS[index % COLOURS.length];
}

const frame = ([x1, y1, x2, y2], attributes) =>
  svg("rect", { x: x1, y: y1, width: x2 - x1, height: y2 - y1, ...attributes });

// From U+2E80 on come the East Asian scripts, whose characters are twice as wide.
const columnsOf = (letter) => (letter > "\u2e7f" ? 2 : 1);

function tag(text, x, y, colour, attributes) {
  const columns = [...text].reduce((sum, letter) => sum + columnsOf(letter), 0);
  const width = 8 + CHARACTER_WIDTH * columns;
  const plate = frame([x, y, x + width, y + TAG_HEIGHT], { fill: colour });
  return svg("g", { class: "rm-tag", ...attributes }, plate, svg("text", { x: x + 4, y: y + 13 }, text));
}

/** The corners, and the middle of each side if the box has room for more handles. */
function handlePoints([x1, y1, x2, y2]) {
  const corners = [
    [x1, y1],
    [x1, y2],
    [x2, y1],
    [x2, y2],
  ];
  if (Math.min(x2 - x1, y2 - y1) <= 40) return corners;
  const middleX = (x1 + x2) / 2;
  const middleY = (y1 + y2) / 2;
  return [...corners, [x1, middleY], [x2, middleY], [middleX, y1], [middleX, y2]];
}

/** One of the answer's own boxes. Its tag is a handle to move it by. */
export function drawBox(corners, { index, text, colour, selected, suggested, lit }) {
  const [x1, y1] = corners;
  const handles = selected ? handlePoints(corners) : [];
  return svg(
    "g",
    { class: joined(" ", "rm-box", selected && "rm-selected", suggested && "rm-suggested", lit && "rm-lit") },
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
