// Building elements and wording numbers. Text from the data only ever becomes a text node or a tooltip.

const DRAWN_TAGS = new Set(["svg", "path"]);

/** An element. Attributes named `on…` are listeners. Children that are null or false are left out. */
function make(tag, attributes = {}, ...children) {
  const node = DRAWN_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  fill(node, children);
  return node;
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child !== null && child !== false));
}

/** A button that a click does not focus, so that Space still plays. */
function button(label, onclick, attributes = {}) {
  return make("button", { ...attributes, onclick, onmousedown: (event) => event.preventDefault() }, label);
}

function chart(width, height, ...paths) {
  return make("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none" }, paths);
}

function rounded(value, digits = 4) {
  if (value === null) return "–";
  return String(Number.isSafeInteger(value) ? value : Number(value.toPrecision(digits)));
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const percent = (share) => `${100 * share}%`;
const quiet = (...children) => make("p", { class: "quiet" }, children);
const badge = (kind, severity) => make("span", { class: `badge ${severity}` }, kind);
