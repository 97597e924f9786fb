import assert from "node:assert/strict";
import { test } from "node:test";
import { boxFrom, grab, moved, resized } from "../../assets/js/editor/geometry.js";
import { Sheet, startFrom } from "../../assets/js/editor/sheet.js";
import { seeded } from "./seeded.js";

test("any drag leaves an ordered box inside the image", () => {
  const random = seeded(1);
  for (let round = 0; round < 3000; round++) {
    const size = [1 + random(500), 1 + random(500)];
    const anywhere = () => random(1500) - 500.4;
    const drawn = boxFrom([anywhere(), anywhere(), anywhere(), anywhere()], size);
    const shifted = moved(drawn, anywhere(), anywhere(), size);
    for (const [x1, y1, x2, y2] of [drawn, shifted, resized(drawn, [random(4)], anywhere(), anywhere(), size)]) {
      assert.ok(0 <= x1 && x1 < x2 && x2 <= size[0] && 0 <= y1 && y1 < y2 && y2 <= size[1]);
    }
    assert.deepEqual([shifted[2] - shifted[0], shifted[3] - shifted[1]], [drawn[2] - drawn[0], drawn[3] - drawn[1]]);
  }
});

test("the smallest box is grabbed, and a tiny one can still be moved", () => {
  const boxes = [
    [0, 0, 400, 300],
    [100, 100, 108, 108],
  ];
  assert.deepEqual(grab(boxes, [104, 104], 7), { index: 1, edges: [] });
  assert.deepEqual(grab(boxes, [110, 99], 7), { index: 1, edges: [2, 1] });
  assert.deepEqual(grab(boxes, [200, 298], 7), { index: 0, edges: [3] });
  assert.equal(grab(boxes, [500, 10], 7), null);
});

test("no edits make a pass with boxes, and undoing them all gives the start", () => {
  const random = seeded(2);
  const prediction = { answer: false, explanation: "its own", boxes: [{ bbox: [1, 1, 9, 9], label: "a", note: "n" }] };
  for (let round = 0; round < 200; round++) {
    const sheet = new Sheet(startFrom(prediction), {
      labels: Object.entries({ a: "add", b: "delete" }),
      predicted: prediction.boxes,
    });
    const edits = ["pass", "fail", "failWhole", "remove", "makeMain", "undo", "redo"].map(
      (name) => () => sheet[name](),
    );
    edits.push(
      () => sheet.add([2, 2, 5, 5], "a"),
      () => sheet.relabel("b"),
    );
    for (let step = 0; step < 20; step++) {
      edits[random(edits.length)]();
      assert.ok(sheet.value.boxes.length === 0 || sheet.value.answer === false);
      assert.ok(sheet.selected === null || sheet.box);
    }
    for (let step = 0; step < 20; step++) sheet.undo();
    assert.deepEqual(sheet.value, {
      answer: false,
      explanation: "",
      claims: [],
      boxes: [{ ...prediction.boxes[0], origin: "kept" }],
    });
  }
});
