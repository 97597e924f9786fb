/** A repeatable source of whole numbers: `random(6)` is one of 0 to 5. */
export function seeded(seed) {
  let state = seed;
  return (below) => {
    state = (state * 48271) % 2147483647;
    return Math.floor((state / 2147483647) * below);
  };
}
