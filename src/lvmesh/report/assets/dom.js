// DOM helpers. String children are inserted as text nodes and never parsed as markup.

export const getElement = (id) => document.getElementById(id);
export const clamp = (value, minimum, maximum) => Math.max(minimum, Math.min(maximum, value));

/** Rounds a stored value as the catalogue of measures does. Zero has no sign, and a missing value gives "". */
export function formatValue(value, { decimals }) {
  if (value === null || value === undefined) return "";
  return decimals === undefined ? String(value) : value.toFixed(decimals).replace(/^-(?=[0.]*$)/, "").replace("-", "−");
}

export const formatTitle = ({ name, unit }) => (unit ? `${name}, ${unit}` : name);

/** Returns a step (1, 2 or 5 times a power of ten) that divides `span` into at most `count` intervals. */
export function chooseTickStep(span, count) {
  const power = 10 ** Math.floor(Math.log10(span / count));
  return power * [1, 2, 5, 10].find((factor) => span / (factor * power) <= count);
}

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export const createElement = (tag, attributes = {}, ...children) =>
  populateElement(document.createElement(tag), attributes, children);

export const createSvgElement = (tag, attributes = {}, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Converts a pointer event's client coordinates to the user units of `svgElement`. */
export function toSvgPoint(svgElement, { clientX, clientY }) {
  const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(svgElement.getScreenCTM().inverse());
  return [x, y];
}

export function findMinimumIndex(values) {
  return values.indexOf(Math.min(...values));
}

/** Returns the object that `writeUrlState` stored in the URL fragment, or {} if there is none. */
export function readUrlState() {
  try {
    return { ...JSON.parse(decodeURIComponent(location.hash.slice(1))) };
  } catch {
    return {};
  }
}

/** Stores `state` in the current history entry, so that Back and Reload can restore it. */
export function writeUrlState(state) {
  history.replaceState(null, "", `#${encodeURIComponent(JSON.stringify(state))}`);
}

/** Keeps a mouse click from focusing its button, so that Space and Enter stay page shortcuts afterwards. */
export function preventButtonFocusOnClick() {
  document.addEventListener("mousedown", (event) => {
    if (!event.target.closest("button")) return;
    event.preventDefault();
    if (document.activeElement.matches("button, input, [role=listbox]")) document.activeElement.blur();
  });
}

/** Binds `actions` by key name, such as "arrowup" or "ctrl+z". Keys that operate the focused control are skipped. */
export function bindKeys(actions, isActive = () => true) {
  document.addEventListener("keydown", (event) => {
    const { target, key } = event;
    if (event.defaultPrevented || event.altKey || !key || !isActive()) return;
    if (target.matches("textarea, select, input:not([type=range])")) return;
    if (target.matches("button, summary") && key === " ") return;
    if (target.matches("button, a, summary") && key === "Enter") return;
    if (target.matches("input") && ["ArrowLeft", "ArrowRight"].includes(key)) return;
    const modifiers = event.ctrlKey || event.metaKey ? `ctrl+${event.shiftKey ? "shift+" : ""}` : "";
    const action = actions[modifiers + key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    action(event);
  });
}
