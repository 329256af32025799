// The roles of the open analysis, and which of them to click next.

/** @import {Role} from "./types.js" */
import { getCurrentEdits, selectTool, state, updateState } from "./store.js";

export const TEACH = "teach";
const ENOUGH_CLICKS = 3;

export const listClicks = () => getCurrentEdits().filter(({ kind }) => kind === TEACH);

/** @param {string[]} names */
export const countClicks = (...names) => listClicks().filter(({ value }) => names.includes(value ?? "")).length;

/** Of numbered roles, such as layers, only the next unused one is offered. */
export function listShownRoles() {
  return state.roles.filter(({ name, is_required: isRequired }) => {
    const [, stem, number] = name.match(/^(.*) (\d+)$/) ?? [];
    return isRequired || !stem || countClicks(name, `${stem} ${Number(number) - 1}`) > 0;
  });
}

/** The first required role that has fewer than `count` clicks. @param {number} [count] */
export function findNextRole(count = ENOUGH_CLICKS) {
  return state.roles.find((role) => role.is_required && countClicks(role.name, ...role.substitutes) < count);
}

/** The one that was chosen. Until one is, the roles follow each other. @returns {Role | undefined} */
export function getCurrentRole() {
  const find = (/** @type {unknown} */ name) => state.roles.find((role) => role.name === name);
  return find(state.role) ?? findNextRole() ?? find(listClicks().at(-1)?.value) ?? state.roles[0];
}

/** @param {string} role */
export function selectRole(role) {
  selectTool(TEACH);
  updateState({ role, showsOverlay: true });
}

export const startTeaching = () => selectRole("");

export function getTeachHint() {
  const [current, next] = [getCurrentRole(), findNextRole()];
  if (!current) return "";
  const count = countClicks(current.name);
  if (count < ENOUGH_CLICKS) return `${current.name} (${count + 1} of ${ENOUGH_CLICKS}): ${current.hint}`;
  if (next) return `Next, choose ${next.name} (key ${listShownRoles().indexOf(next) + 1}).`;
  return `Where the overlay is wrong, choose the right role and click there. Now: ${current.name}.`;
}
