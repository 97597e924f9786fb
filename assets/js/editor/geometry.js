// Boxes are [x1, y1, x2, y2] in the image's pixels, and a size is [width, height].

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const area = ([x1, y1, x2, y2]) => (x2 - x1) * (y2 - y1);
const MOVABLE_SHARE = 0.6; // a box larger than this has nowhere to go, so a drag inside it draws

/** Any two opposite corners as an ordered box of whole pixels, inside the image and at least one pixel a side. */
export function boxFrom([xa, ya, xb, yb], [width, height]) {
  const span = (a, b, side) => {
    const low = clamp(Math.round(Math.min(a, b)), 0, side - 1);
    return [low, clamp(Math.round(Math.max(a, b)), low + 1, side)];
  };
  const [x1, x2] = span(xa, xb, width);
  const [y1, y2] = span(ya, yb, height);
  return [x1, y1, x2, y2];
}

/** It keeps its size, and stops at the image's edge. */
export function moved([x1, y1, x2, y2], dx, dy, size) {
  const x = clamp(Math.round(dx), -x1, size[0] - x2);
  const y = clamp(Math.round(dy), -y1, size[1] - y2);
  const shifted = (edge, by) => (by ? Number((edge + by).toFixed(6)) : edge); // without binary noise
  return [shifted(x1, x), shifted(y1, y), shifted(x2, x), shifted(y2, y)];
}

/** `edges` are the positions, 0 to 3, of the coordinates that are pulled. Only those land on whole pixels. */
export function resized(box, edges, dx, dy, size) {
  const result = [...box];
  for (const edge of edges) {
    const axis = edge % 2;
    const shift = [dx, dy][axis];
    if (!shift) continue;
    const fixed = box[(edge + 2) % 4];
    let pulled = clamp(Math.round(box[edge] + shift), 0, size[axis]);
    if (Math.abs(pulled - fixed) < 1)
      pulled = Math.ceil(fixed + 1) <= size[axis] ? Math.ceil(fixed + 1) : Math.floor(fixed - 1);
    if (pulled < 0) continue; // the image is under two pixels across
    result[axis] = Math.min(fixed, pulled);
    result[axis + 2] = Math.max(fixed, pulled);
  }
  return result;
}

/** Which of the box's two edges on this axis (0 for x, 1 for y) is at `value`: a list of one edge, or of none. */
function edgesAt(box, axis, value, reach) {
  const low = box[axis];
  const high = box[axis + 2];
  const inward = Math.min(reach, (high - low) / 4); // a small box keeps a middle to move it by
  if (value <= low + inward) return [axis];
  if (value >= high - inward) return [axis + 2];
  return [];
}

/**
 * What a press takes hold of: {index, edges}, with no edges for the inside. `reach` is how near an edge counts.
 * The smallest box wins, so that one inside another can be picked; a selected box's edges come first.
 */
export function grab(boxes, [x, y], reach, selected = null) {
  const hits = [];
  boxes.forEach((box, index) => {
    if (x < box[0] - reach || x > box[2] + reach || y < box[1] - reach || y > box[3] + reach) return;
    const edges = [...edgesAt(box, 0, x, reach), ...edgesAt(box, 1, y, reach)];
    hits.push({ index, edges });
  });
  hits.sort((a, b) => area(boxes[a.index]) - area(boxes[b.index]));
  return hits.find(({ index, edges }) => index === selected && edges.length) ?? hits[0] ?? null;
}

export const fillsImage = (box, [width, height]) => area(box) > MOVABLE_SHARE * width * height;
