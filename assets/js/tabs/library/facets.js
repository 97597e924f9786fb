// The Library's facets. A click on a value adds its term to the search, and another click takes it out.

import { button, fill, h } from "../../lib/dom.js";

const TITLES = { state: "State", verdict: "Verdict", label: "Label", run: "Run", tag: "Tag", import: "Import" };
const SHOWN = 8; // values, until the rest are asked for

const hasTerm = (search, term) => ` ${search} `.includes(` ${term} `);

export function toggled(search, term) {
  return (hasTerm(search, term) ? ` ${search} `.replace(` ${term} `, " ") : `${search} ${term}`).trim();
}

/** `onundo` is given an import's term, and is null for somebody who may not delete. */
export function drawFacets(root, facets, search, onsearch, onundo) {
  const section = ({ name, values, more }) => {
    const row = ({ name: value, count, term }) => {
      const isOn = hasTerm(search, term);
      const content = [h("span", null, value || "(empty)"), h("small", null, count.toLocaleString())];
      const narrow = (event) => onsearch(toggled(search, event.altKey && !isOn ? `-${term}` : term));
      const attributes = {
        "aria-pressed": String(isOn),
        "data-term": term,
        title: `${value}\n${term}. Alt-click leaves it out`,
      };
      const undo =
        isOn &&
        name === "import" &&
        onundo &&
        button("Undo this import", null, () => onundo(term), { class: "rm-undo" });
      return [button(content, null, narrow, attributes), undo];
    };
    const rest = values.slice(SHOWN);
    const unlisted = more > 0 && h("small", { class: "rm-muted" }, `and ${more.toLocaleString()} rarer ones`);
    const others = rest.length > 0 && h("details", null, h("summary", null, "More"), rest.map(row), unlisted);
    return h(
      "section",
      null,
      h("h3", null, TITLES[name] ?? name.replace("meta.", "")),
      values.slice(0, SHOWN).map(row),
      others,
    );
  };
  fill(root, facets.map(section));
}
