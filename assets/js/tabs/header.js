// The top line: the models in use and what they are doing, and who is logged in. It also ties the tabs to the address.

import { call, currentView, goTo, remember, sleep } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";

const ROLES = ["annotator", "reviewer", "admin"];
const tabButton = (name) => document.getElementById(`tab-${name}-button`);
const isSelected = (name) => tabButton(name)?.getAttribute("aria-selected") === "true";

function followAddress(allowed) {
  const { tab } = currentView();
  if (tab !== "library") document.querySelector(".rm-early")?.remove();
  if (!tab) return;
  if (!allowed.includes(tab)) remember("annotate");
  else if (!isSelected(tab)) tabButton(tab)?.click();
}

function rememberClickedTab({ target }) {
  const name = /^tab-(\w+)-button$/.exec(target.closest?.("[role=tab]")?.id)?.[1];
  if (name && name !== currentView().tab) history.pushState(null, "", `#${name}`); // so that Back returns
}

async function tieTabsToAddress(allowed) {
  addEventListener("hashchange", () => followAddress(allowed));
  document.addEventListener("click", rememberClickedTab, true);
  while (!tabButton("annotate")) await sleep(30);
  // The first tab is selected at the start, so any other was clicked before this script had loaded.
  const clicked = allowed.slice(1).find(isSelected);
  if (clicked && clicked !== currentView().tab) goTo(clicked);
  followAddress(allowed);
}

function drawModels(element, status) {
  const named = (role) => h("span", null, `${role} `, h("b", null, status[role].name));
  const problem = status.verifier.problem ?? status.generator.problem;
  const activity =
    problem && !status.activity
      ? h("span", { class: "rm-problem", title: problem }, problem)
      : h("span", { class: "rm-activity" }, status.activity);
  const notice = status.notice && h("span", { class: "rm-notice" }, status.notice);
  fill(element, activity, notice, named("verifier"), named("generator"));
}

async function modelStatus() {
  try {
    return await call("models");
  } catch (error) {
    // The login has ended. Unsaved work is in the browser's storage, and is sent after the next one.
    if (error.status === 401) location.reload();
    return null;
  }
}

async function watchModels(element) {
  for (;;) {
    const status = document.hidden ? null : await modelStatus();
    if (status?.verifier) drawModels(element, status);
    await sleep(status?.activity ? 700 : 2000);
  }
}

/** `tabs` maps each tab's name to the lowest role that may see it. */
export async function mount(root, { tabs }) {
  const models = h("span", { class: "rm-models", role: "status" });
  const header = h("header", { class: "rm-top" }, h("h1", { class: "rm-brand" }, "Redmark"), models);
  fill(root, header);
  const me = await call("me");
  const allowed = Object.keys(tabs).filter((name) => ROLES.indexOf(me.role) >= ROLES.indexOf(tabs[name]));
  const withheld = Object.keys(tabs).filter((name) => !allowed.includes(name));
  const hidingRules = withheld.map((name) => `#tab-${name}-button{display:none}`);
  root.append(h("style", null, hidingRules));
  if (me.logged_in) {
    const logOut = h("button", null, "Log out");
    header.append(h("form", { method: "post", action: "logout" }, `${me.name} (${me.role}) `, logOut));
  }
  if (me.demo) header.append(h("span", { class: "rm-muted" }, "Private demo, deleted an hour after you leave"));
  await tieTabsToAddress(allowed);
  await watchModels(models);
}
