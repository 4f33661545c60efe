// The one tooltip of the page.

/** `tip` is {title, facts}, where a fact is [name, text] or false. Null hides it. */
function showTooltip(tip, x, y) {
  const box = document.getElementById("tooltip");
  box.hidden = !tip;
  if (!tip) return;
  const facts = tip.facts.filter((fact) => fact && fact[1]);
  box.replaceChildren(
    element("strong", tip.title),
    element("dl", facts.map(([name, text]) => [element("dt", name), element("dd", text)])));
  const GAP = 14;
  const fit = (at, size, room) => Math.max(0, at + GAP + size < room ? at + GAP : at - GAP - size);
  box.style.left = `${fit(x, box.offsetWidth, document.documentElement.clientWidth)}px`;
  box.style.top = `${fit(y, box.offsetHeight, innerHeight)}px`;
}

const hideTooltip = () => showTooltip(null);

function giveTooltip(node, tip) {
  node.ariaLabel = [tip.title, ...tip.facts.map((fact) => fact.join(" "))].join(", ");
  node.role = "img";
  node.onpointermove = (event) => showTooltip(tip, event.clientX, event.clientY);
  node.onfocus = () => {
    const {right, top} = node.getBoundingClientRect();
    showTooltip(tip, right, top);
  };
  node.onpointerleave = node.onblur = hideTooltip;
  return node;
}
