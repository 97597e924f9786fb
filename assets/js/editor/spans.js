// Spans of a prompt, and what is said of each. A span is [start, end] in code points, as on the server.

const segmenter = new Intl.Segmenter(undefined, { granularity: "word" });
const BETWEEN_WORDS = /^[\s\p{P}\p{Sm}]+$/u;

export const lengthOf = (text) => Array.from(text).length;
export const overlaps = (a, b) => Boolean(a && b) && a[0] < b[1] && b[0] < a[1];
export const covers = (outer, inner) => Boolean(outer && inner) && outer[0] <= inner[0] && inner[1] <= outer[1];
export const sameSpan = (a, b) => covers(a, b) && covers(b, a);
export const fails = ({ holds }) => holds != null && holds < 0.5;

/** The spans of a judgement's boxes, and of its claims that fail. */
export function wrongWords({ boxes, claims }) {
  return [...boxes, ...claims.filter(fails)].map(({ span }) => span).filter(Boolean);
}

/** Whether a judgement marks the claim with this text, which has no words of the prompt, as wrong. */
export const hasWrongClaim = ({ claims }, text) => claims.some((one) => !one.span && one.text === text && fails(one));

/** The span of each word. An emoji is a word, and so is a word of a script that has no spaces. */
export function wordsOf(prompt) {
  const words = [];
  let start = 0;
  for (const { segment } of segmenter.segment(prompt)) {
    const end = start + lengthOf(segment);
    if (!BETWEEN_WORDS.test(segment)) words.push([start, end]);
    start = end;
  }
  return words;
}

/** The span from the first to the last word that `span` touches, or null if it touches none. */
export function wholeWords(words, span) {
  const touched = words.filter((word) => overlaps(word, span));
  return touched.length ? [touched[0][0], touched.at(-1)[1]] : null;
}

/** The claim that the verifier doubts most, among those that have words. */
export function weakestOf(claims) {
  const checked = claims.filter(({ span, holds }) => span && holds != null);
  return checked.toSorted((a, b) => a.holds - b.holds)[0] ?? null;
}

/** Moves `span` on to the next word (`step` 1) or the one before (-1), round the ends. With `grows`, it takes it in. */
export function stepped(words, span, step, grows) {
  const beyond = words.filter((word) => span && (step > 0 ? word[0] >= span[1] : word[1] <= span[0]));
  const nearest = step > 0 ? 0 : -1;
  if (!beyond.length) return span && grows ? span : (words.at(nearest) ?? null);
  const word = beyond.at(nearest);
  return grows ? [Math.min(span[0], word[0]), Math.max(span[1], word[1])] : word;
}

/** Where claims overlap, a failure shows first, and otherwise the claim with the fewest words. */
export function stateOf(claims) {
  if (!claims.length) return null;
  if (claims.some(fails)) return "fails";
  const width = ({ span }) => (span ? span[1] - span[0] : 0);
  const [narrowest] = claims.toSorted((a, b) => width(a) - width(b));
  return narrowest.holds == null ? "unchecked" : "holds";
}

/**
 * Cuts a prompt of `length` wherever a span begins or ends, into {span, state, claims}. The state is "wrong" within
 * the `wrong` spans, which are the answer's. Elsewhere it is the verifier's: "fails", "holds", "unchecked" or null.
 */
export function stretchesOf(length, wrong, claims) {
  const edges = [...wrong, ...claims.map(({ span }) => span ?? [])].flat().filter((edge) => edge < length);
  const cuts = [...new Set([0, ...edges, length])].sort((a, b) => a - b);
  return cuts.slice(1).map((end, index) => {
    const span = [cuts[index], end];
    const own = claims.filter((claim) => covers(claim.span, span));
    const isWrong = wrong.some((marked) => covers(marked, span));
    return { span, state: isWrong ? "wrong" : stateOf(own), claims: own };
  });
}
