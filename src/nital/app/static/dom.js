// Building elements. Text is always inserted as text.

/** @typedef {Node | string | null | undefined | false | 0} Child */

/**
 * Create an element. `class`, `role`, `list` and hyphenated names are attributes, `style` is an object, and the rest
 * are properties.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Record<string, any>} [properties] @param {(Child | Child[])[]} children
 */
export function h(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  element.append(...filterChildren(children.flat()));
  for (const [name, value] of Object.entries(properties)) {
    if (name === "style") Object.assign(element.style, value);
    else if (/^(class|role|list)$|-/.test(name)) element.setAttribute(name, String(value));
    else Object.assign(element, { [name]: value });
  }
  return element;
}

/** @param {Child[]} children */
function filterChildren(children) {
  return children.filter((child) => typeof child === "string" || child instanceof Node);
}

/** @param {string} id */
export function getElement(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} text @param {() => unknown} onclick @param {Record<string, any>} [properties] */
export function createLink(text, onclick, properties = {}) {
  return h("button", { type: "button", class: "link", onclick: () => onclick(), ...properties }, text);
}

/** @param {string} text */
export const createHint = (text) => h("p", { class: "small" }, text);

/** @type {WeakMap<Element, string>} */
const renderedInputs = new WeakMap();
let isRendering = false;
let isPointerDown = false;
/** @type {Map<HTMLElement, () => void>} */
const deferredRenders = new Map();

/**
 * Rebuild `container` if `inputs` differ from last time. The focused control keeps its focus and its typed text.
 * @param {HTMLElement} container @param {unknown} inputs @param {() => Child[]} build
 */
export function render(container, inputs, build) {
  const key = JSON.stringify(inputs);
  deferredRenders.delete(container);
  if (renderedInputs.get(container) === key) return;
  // Replacing a button between the press and the release would lose the click.
  if (isPointerDown && container.querySelector(":active"))
    return void deferredRenders.set(container, () => render(container, inputs, build));
  renderedInputs.set(container, key);
  const before = document.activeElement;
  const label = container.contains(before) && before?.getAttribute("aria-label");
  const typed = before instanceof HTMLInputElement && before.type === "text" ? before : null;
  const [text, start, end] = [typed?.value, typed?.selectionStart ?? 0, typed?.selectionEnd ?? 0];
  const children = filterChildren(build());
  isRendering = true;
  container.replaceChildren(...children);
  isRendering = false;
  const after = label && container.querySelector(`[aria-label="${CSS.escape(label)}"]`);
  if (after instanceof HTMLElement) after.focus({ preventScroll: true });
  if (after instanceof HTMLInputElement && text !== undefined) {
    after.value = text;
    after.setSelectionRange(start, end);
  }
}

/**
 * A text input that calls `commit` when it loses the focus with a new value. Unlike the change event, this survives
 * being rebuilt by `render` in the middle of typing.
 * @param {string} value @param {(text: string, input: HTMLInputElement) => unknown} commit @param {Record<string, any>} [properties]
 */
export function createTextInput(value, commit, properties = {}) {
  const input = h("input", { type: "text", value, ...properties });
  input.onblur = () => isRendering || input.value === value || commit((value = input.value).trim(), input);
  return input;
}

addEventListener("pointerdown", () => (isPointerDown = true), true);
for (const type of ["pointerup", "pointercancel"]) {
  addEventListener(type, () => {
    isPointerDown = false;
    setTimeout(() => [...deferredRenders.values()].forEach((renderNow) => renderNow()));
  });
}

let toastTimer = 0;

/** @param {string} message */
export function showToast(message) {
  const element = Object.assign(getElement("toast"), { textContent: message, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.hidden = true), 3000 + 40 * message.length);
}
