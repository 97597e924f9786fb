import assert from "node:assert/strict";
import { test } from "node:test";
import { Sheet, startFrom } from "../../assets/js/editor/sheet.js";
import { lengthOf, stretchesOf, wholeWords, wordsOf, wrongWords } from "../../assets/js/editor/spans.js";

const PROMPT = "🎨 a blue cup, and a dog";
const BLUE = [4, 8];
const CUP = [9, 12];
const BLUE_CUP = [4, 12];
const DOG = [20, 23];
const PREDICTION = {
  answer: false,
  boxes: [{ bbox: [1, 1, 9, 9], label: "missing", span: DOG, suggested: true }],
  claims: [
    { span: CUP, kind: "object", holds: 0.9 },
    { span: BLUE_CUP, kind: "attribute", holds: null },
    { span: DOG, kind: "object", holds: 0.1 },
  ],
};

const textOf = (span) =>
  Array.from(PROMPT)
    .slice(...span)
    .join("");
const sheetOf = (prediction) => new Sheet(startFrom(prediction), { labels: [] });

test("words are counted in code points, and a selection grows to whole words", () => {
  const words = wordsOf(PROMPT);
  assert.deepEqual(words.map(textOf), ["🎨", "a", "blue", "cup", "and", "a", "dog"]);
  assert.deepEqual(wholeWords(words, [6, 14]), BLUE_CUP);
  assert.equal(wholeWords(words, [12, 14]), null);
});

test("overlapping spans cut the prompt without losing any of it", () => {
  const states = (wrong) =>
    stretchesOf(lengthOf(PROMPT), wrong, PREDICTION.claims).map(({ span, state }) => [textOf(span), state]);
  assert.deepEqual(states([]), [
    ["🎨 a ", null],
    ["blue ", "unchecked"],
    ["cup", "holds"],
    [", and a ", null],
    ["dog", "fails"],
  ]);
  assert.deepEqual(states([[20, 99]]).at(-1), ["dog", "wrong"]);
});

test("only the failed claims are taken over, and a pass puts them aside", () => {
  const sheet = sheetOf(PREDICTION);
  assert.deepEqual(sheet.value.claims, [{ span: DOG, kind: "object", holds: 0 }]);
  sheet.pass();
  assert.equal(sheet.value.answer, true);
  assert.deepEqual(sheet.value.claims, []);
  sheet.fail();
  assert.equal(sheet.changed, false);
  assert.deepEqual(startFrom({ ...PREDICTION, answer: true, boxes: [] }).claims, []);
});

test("a suggested box is confirmed only by a real move, or on request", () => {
  const sheet = sheetOf(PREDICTION);
  sheet.place([1, 1, 9, 9]);
  assert.equal(sheet.box.suggested, true);
  sheet.place([2, 1, 10, 9]);
  assert.equal(sheet.box.suggested, false);
  sheet.undo();
  assert.equal(sheet.box.suggested, true);
  sheet.confirmPlace();
  assert.equal(sheet.box.suggested, false);
});

test("a box that is deleted or linked to other words leaves none of its old ones wrong", () => {
  const sheet = sheetOf(PREDICTION);
  sheet.markWords(BLUE);
  assert.deepEqual(wrongWords(sheet.value), [BLUE]);
  sheet.markWords(BLUE);
  assert.deepEqual(wrongWords(sheet.value), []);
  sheet.undo();
  sheet.undo();
  sheet.remove();
  assert.deepEqual(sheet.value, startFrom(null));
});

test("marking words fails the image, and unmarking the last reopens the verdict", () => {
  const sheet = sheetOf({ answer: true, boxes: [] });
  sheet.markWords(BLUE);
  sheet.markWords(BLUE_CUP);
  assert.equal(sheet.value.answer, false);
  assert.deepEqual(sheet.value.claims, [{ span: BLUE_CUP, holds: 0 }]);
  sheet.markWords(CUP);
  assert.deepEqual(sheet.value, startFrom(null));
});

test("a claim with no words is marked and unmarked by itself", () => {
  const asked = ["Is it red? yes", "Is it round? yes"].map((text) => ({ text, kind: "other", holds: 0.1 }));
  const sheet = sheetOf({ answer: false, boxes: [], claims: asked });
  sheet.markClaim(asked[0]);
  assert.deepEqual(sheet.value.claims, [{ ...asked[1], holds: 0 }]);
  sheet.markClaim(asked[1]);
  assert.equal(sheet.value.answer, null);
  sheet.markClaim(asked[0]);
  assert.equal(sheet.value.answer, false);
});

test("a new box takes the only wrong words that have none", () => {
  const sheet = sheetOf({ answer: true, boxes: [] });
  sheet.markWords(BLUE);
  sheet.add([0, 0, 5, 5], "attribute");
  sheet.add([5, 5, 9, 9], "extra");
  assert.deepEqual(
    sheet.value.boxes.map((box) => box.span),
    [BLUE, undefined],
  );
});
