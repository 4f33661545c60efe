// Builds elements. Every string becomes a text node, so a user's text is never read as markup.
"use strict";

/** `element("td.number", {title: "x"}, child, ...)`. The properties and false children are optional. */
function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  if (children[0]?.constructor === Object) {
    const {style = {}, ...properties} = children.shift();
    Object.assign(node, properties);
    for (const [name, value] of Object.entries(style)) node.style.setProperty(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child) node.append(child);
  }
  return node;
}

function button(label, onclick, ariaLabel = null) {
  return element("button", {type: "button", onclick, ariaLabel}, label);
}

/** A menu of `labels`, or just the label if there is only one. `choose` gets an index. */
function chooser(name, labels, choose) {
  if (labels.length === 1) return element("span.subject", labels[0]);
  return element("select", {ariaLabel: name, onchange: (event) => choose(event.target.selectedIndex)},
                 labels.map((label) => element("option", label)));
}

/** A line of explanation. Backquotes in `text` enclose code, so it must not hold a user's text. */
function note(text, kind = "note") {
  const parts = text.split("`").map((part, i) => (i % 2 ? element("code", part) : part));
  return element(`p.${kind}`, parts);
}

/** Stands for a section that has no data, and says how to get some. */
const emptyNote = (text) => note(text, "empty");

function swatch(colour, label) {
  return element("span.key", element("i", {style: {background: colour}}),
                 element("span", {title: label}, label));
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

const largest = (values, least = 0) => values.reduce((a, b) => (b > a ? b : a), least);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
