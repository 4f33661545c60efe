// The heat map's section: the choice of a map, the picture, its key and its notes.

function heatNotes({map, rows, columns, allocations}) {
  const length = map.isTimed ? duration(columns.width)
    : map.columnShift < 32 ? counted(columns.width, "warp access", "warp accesses")
    : counted(columns.width / 2 ** 32, "launch", "launches");
  const remarks = [
    map.isTimed ? "Times count from the first access." : "Within a launch, accesses are in the order in which they reached the host. " +
      "Capture `time` to put them in the order in which they ran.",
    !allocations.length && "Add `--host-trace` to see addresses as allocation and offset.",
    map.notDrawn > 0 && `Not drawn, for want of an address: ${counted(map.notDrawn, "event")}.`,
  ];
  return [note(`Binned: a cell is ${bytes(rows.width)} by ${length}, with exact totals. It has the ` +
               "colour of what it mostly holds; atomics count as writes.", "binned"),
          note(remarks.filter(Boolean).join(" ")), note(PLOT_HELP)];
}

function heatKey({peak, x, y}) {
  return element("div.keys", rampKey("cool", "Reads", "0", grouped(peak)),
                 rampKey("warm", "Writes", "0", grouped(peak)),
                 element("span.key", "in a cell, on a log scale"),
                 x.pieces.length + y.pieces.length > 2 && foldKey("gap, folded"));
}

function heatMapSection(data) {
  const maps = data.heatMaps.filter(({rows}) => rows.length);
  if (!maps.length) {
    return emptyNote("No addresses were recorded. Add `-p mem-trace`, or give a probe " +
                     "`capture: [addr, time]`.");
  }
  const plot = new Plot("Heat map of addresses");
  const footer = element("footer");
  const total = element("span.total");
  const [reads, writes] = [0, 1].map(() => element("input", {type: "checkbox", checked: true, onchange: filter}));

  function filter() {
    Object.assign(plot.view, {showsReads: reads.checked, showsWrites: writes.checked});
    plot.draw();
  }

  function choose(index) {
    const map = maps[index];
    plot.show(new HeatView(map));
    total.textContent = `${counted(map.reads, "read")}, ${counted(map.writes, "write")}`;
    footer.replaceChildren(heatKey(plot.view), ...heatNotes(plot.view));
    filter();
  }

  choose(0);
  const labels = maps.map((map) => `${probeName(data, map.probe, map.spec)} · ${originName(map.origin)}`);
  return element(
    "div.card.plot",
    element("div.toolbar", chooser("Probe, process and GPU", labels, choose), total, plot.range,
            element("label", reads, "Reads"), element("label", writes, "Writes"), plot.controls),
    plot.canvas, footer);
}
