// Each kernel under the roof of this GPU's peaks. Both axes are logarithmic, and in shares of those
// peaks, so that kernels of any data type, on any pipe, have the same roof.

const ROOF = {width: 720, height: 320, left: 56, right: 24, top: 16, bottom: 44, decades: 3};
const BOUND_COLOURS = {memory: "series-0", compute: "series-1", latency: "series-2", launch: "neutral"};

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** An intensity of 1 is that of a kernel which would reach both peaks at once. */
function roofX(intensity) {
  const decade = clamp(Math.log10(intensity), -ROOF.decades, ROOF.decades);
  return ROOF.left + (decade / ROOF.decades + 1) / 2 * (ROOF.width - ROOF.left - ROOF.right);
}

function roofY(share) {
  const decade = clamp(Math.log10(share), -ROOF.decades, 0);
  return ROOF.top - decade / ROOF.decades * (ROOF.height - ROOF.top - ROOF.bottom);
}

function roofAxes() {
  const floor = roofY(0);
  const marks = [];
  for (let decade = -ROOF.decades; decade <= ROOF.decades; ++decade) {
    const value = Number(`1e${decade}`);
    const [x, y] = [roofX(value), roofY(value)];
    marks.push(svg("path", {class: "rule", d: `M${x} ${ROOF.top}V${floor}`}),
               svg("text", {x, y: floor + 16}, String(value)));
    if (decade > 0) continue;
    marks.push(svg("path", {class: "rule", d: `M${ROOF.left} ${y}H${roofX(Infinity)}`}),
               svg("text", {x: ROOF.left - 24, y: y + 4}, `${100 * value}%`));
  }
  return [...marks,
          svg("path", {class: "roof", d: `M${roofX(0)} ${floor}L${roofX(1)} ${roofY(1)}H${roofX(Infinity)}`}),
          svg("text", {x: roofX(1), y: ROOF.height - 6}, "work for each byte of DRAM, over this GPU's balance")];
}

function roofPoint({kernel, time, bound, compute, dram}, longest) {
  const point = svg("circle", {
    cx: roofX(compute / Math.max(dram, 1e-9)), cy: roofY(compute), r: 4 + 8 * Math.sqrt(time / (longest || 1)),
    fill: `var(--${BOUND_COLOURS[bound]})`});
  return giveTooltip(point, {title: kernel, facts: [
    ["bound by", bound], ["busiest pipe", percent(compute)], ["DRAM", percent(dram)],
    ...(time ? [["GPU time", duration(time)]] : [])]});
}

function rooflineSection({roofline}) {
  if (!roofline.length) {
    return emptyNote("No kernel has counters. Try `ptxprobe profile`, or `--counters memory,compute`.");
  }
  const longest = largest(roofline.map(({time}) => time));
  return element(
    "div.card.roofline",
    svg("svg", {viewBox: `0 0 ${ROOF.width} ${ROOF.height}`, role: "img", "aria-label": "Roofline"},
        ...roofAxes(), ...roofline.map((point) => roofPoint(point, longest))),
    element("div.keys", Object.entries(BOUND_COLOURS).map(([bound, colour]) => swatch(`var(--${colour})`, bound))),
    note("Height is the use of a kernel's busiest pipe, and area its time. Under the slope the limit " +
         "is DRAM; under the flat part, that pipe. Far below both, it is a cache or latency."));
}
