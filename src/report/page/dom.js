"use strict";

const data = JSON.parse(document.getElementById("data").textContent);

/** Sets attributes and listeners, and appends children. Strings become text, never markup. */
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== undefined && value !== false) node.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child) node.append(child);
  return node;
}

function element(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function shape(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const FORMATS = [0, 1, 2, 3].map(
  (digits) => new Intl.NumberFormat("en", { minimumFractionDigits: digits, maximumFractionDigits: digits }),
);

function formatNumber(value, digits = value > 0 && value < 1 ? 3 : 1) {
  if (value === null || value === undefined) return "";
  return value >= 1e12 ? value.toExponential(3) : FORMATS[digits].format(value);
}

/** The JSON value that is packed at this position of the data. */
function unpack(position) {
  const bytes = Uint8Array.from(atob(data.packed[position]), (char) => char.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}
