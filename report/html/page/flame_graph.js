// GPU time by call stack: the outermost frame on top, and kernels and their lines at the bottom.

const FLAME_KINDS = {user: ["Your code", "series-1"], library: ["Libraries", "neutral"],
                     operator: ["Operators", "series-3"], kernel: ["Kernels", "series-0"],
                     line: ["Kernels' lines", "series-4"], transfer: ["Copies and fills", "transfer"]};
const NARROWEST_FLAME_SHARE = 0.002;

function flameTree({calls, time, boxes}) {
  const path = [{kind: "library", name: "All GPU time", calls, time, below: []}];
  for (const box of boxes) {
    path[box.depth] = {...box, below: []};
    path[box.depth - 1].below.push(path[box.depth]);
  }
  return path[0];
}

/** What lies below `box`, with the libraries' frames passed over and equal boxes joined. */
function withoutLibraries(below) {
  const lifted = (box) => (box.kind === "library" ? box.below.flatMap(lifted) : box);
  const groups = groupBy(below.flatMap(lifted), (box) => JSON.stringify([box.kind, box.name, box.place]));
  const sum = (same, key) => same.reduce((total, box) => total + box[key], 0);
  return [...groups.values()].map((same) => ({
    ...same[0], calls: sum(same, "calls"), time: sum(same, "time"),
    below: withoutLibraries(same.flatMap((box) => box.below))}));
}

const flameLabel = ({name, place}) => [name, place && placeName(place)].filter(Boolean).join(" ");

class FlameGraph {
  constructor(json) {
    const whole = flameTree(json);
    const own = {...whole, below: withoutLibraries(whole.below)};
    const hasOwnCode = json.boxes.some(({kind}) => kind === "user");
    this.rows = element("div.flame");
    const toggle = element("input", {type: "checkbox", checked: !hasOwnCode,
                                     onchange: () => this.zoom([toggle.checked ? whole : own])});
    this.card = element(
      "div.card",
      element("div.toolbar", element("label", toggle, "Show the libraries' frames"),
              element("span.range", "Click a box to widen it")),
      this.rows,
      element("div.keys", Object.values(FLAME_KINDS).map(([name, colour]) => swatch(`var(--${colour})`, name))),
      json.boxes.some(({kind}) => kind === "line") &&
        note("A kernel's time is shared among its lines by the instructions that they ran."));
    toggle.onchange();
  }

  /** `path` leads from the root to the box that is to fill the width. */
  zoom(path) {
    const shown = path.at(-1);
    this.rows.replaceChildren(...path.slice(0, -1).map((_, i) => this.bar(path.slice(0, i + 1))),
                              this.branch(path, shown.time, shown.time));
  }

  bar(path) {
    const box = path.at(-1);
    const bar = element("button.box", {type: "button", onclick: () => this.zoom(path),
                                       style: {background: `var(--${FLAME_KINDS[box.kind][1]})`}},
                        flameLabel({...box, name: box.label ?? box.name}));
    giveTooltip(bar, {title: flameLabel(box), facts: [
      ["GPU time", duration(box.time)], ["share", percent(box.time / path[0].time)],
      ["calls", box.calls ? grouped(box.calls) : ""], ["file", box.place?.file ?? ""],
      ["source", box.place ? sourceText(box.place).trim() : ""]]});
    bar.role = "button";
    return bar;
  }

  branch(path, parentTime, shownTime) {
    const {time, below} = path.at(-1);
    const wide = below.filter((box) => box.time >= shownTime * NARROWEST_FLAME_SHARE)
      .sort((a, b) => b.time - a.time);
    return element("div.branch", {style: {width: `${100 * time / parentTime}%`}}, this.bar(path),
                   element("div.below", wide.map((box) => this.branch([...path, box], time, shownTime))));
  }
}

function flameGraphSection({flameGraph}) {
  return flameGraph ? new FlameGraph(flameGraph).card
    : emptyNote("No launch was timed. Add `--host-trace` to see GPU time by call stack, and " +
                "`-p hotspots` to go on into the kernels' lines.");
}
