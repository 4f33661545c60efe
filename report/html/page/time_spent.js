// Phases, and where the time went: kernels, transfers, launching, or an idle GPU.

const TIME_PARTS = [["kernels", "Kernels", "series-0"], ["transfers", "Transfers", "transfer"],
                    ["launchOverhead", "Launch overhead", "series-2"], ["idle", "GPU idle", "neutral"]];

const keyColumn = (name, show) => ({name, kind: "key", show});
const countColumn = (name) => ({name, kind: "value"});
const timeColumn = (name, bar = false) =>
  ({name, kind: "value", bar, show: (ns) => (ns === "" ? "–" : duration(ns))});
const bytesColumn = (name) => ({name, kind: "value", show: (count) => bytes(count)});

function tableCard(title, columns, rows, firstRows) {
  return rows.length > 0 && element("div.card", element("div.heading", element("h3", title)),
                                    table(columns, rows.map((cells) => ({cells})), firstRows));
}

function timeBar(device) {
  const share = (part) => device[part] / (device.span || 1);
  const parts = TIME_PARTS.filter(([part]) => device[part] > 0).map(([part, name, colour]) =>
    giveTooltip(element("i", {style: {background: `var(--${colour})`, "flex-grow": share(part)}}),
                {title: name, facts: [["time", duration(device[part], 6)], ["share", percent(share(part))]]}));
  const keys = TIME_PARTS.map(([part, name, colour]) =>
    swatch(`var(--${colour})`, `${name} ${duration(device[part])} (${percent(share(part))})`));
  return element(
    "div.card.spent",
    element("div.heading", element("h3", originName(device.origin)),
            element("span.total", duration(device.span), !device.isExact && ", divided approximately")),
    element("div.stack", parts), element("div.keys", keys));
}

function phaseTable({phases, span, rangesLeftOut}) {
  if (!phases.length) {
    return emptyNote("No phases were recorded. Mark them with NVTX ranges, and add `--host-trace`.");
  }
  const path = (text) => {
    const cut = text.lastIndexOf("/") + 1;
    return [element("span.parent", text.slice(0, cut)), text.slice(cut)];
  };
  const columns = [keyColumn("phase", path), countColumn("ranges"), timeColumn("time", true),
                   {name: "share", kind: "value", show: (share) => percent(Number(share))},
                   timeColumn("GPU time"), countColumn("launches"), countColumn("transfers"),
                   countColumn("allocations"), keyColumn("slowest kernels")];
  const rows = phases.map((p) => [p.path, p.ranges, p.time, String(p.time / (span || 1)), p.gpuTime,
                                  p.launches, p.transfers, p.allocations, p.slowest.join(", ")]);
  return [tableCard("Phases", columns, rows, 20),
          rangesLeftOut !== "0" && note(`There were too many paths, so ${counted(rangesLeftOut, "range")} ` +
                                        "count only for their parents.")];
}

function hostTables({kernels, transfers, memory, waits, streams, contexts}) {
  const ifTimed = (calls, value) => (calls.timed ? String(value) : "");
  const others = [["Waiting for the GPU", waits], ["Creating streams", streams], ["Creating contexts", contexts]];
  return [
    tableCard("Kernels",
              [keyColumn("kernel"), countColumn("launches"), countColumn("probed"), timeColumn("GPU time", true),
               timeColumn("mean"), timeColumn("least"), timeColumn("most"), timeColumn("host time")],
              kernels.map((k) => [k.kernel, k.count, k.probed, ...[k.gpuTime, k.gpuTime / k.timed, k.gpuMin, k.gpuMax]
                .map((time) => ifTimed(k, time)), k.hostTime])),
    tableCard("Transfers",
              [keyColumn("direction"), countColumn("count"), bytesColumn("bytes"), timeColumn("GPU time"),
               {name: "rate", kind: "value", show: (rate) => (rate === "" ? "–" : byteRate(rate))},
               timeColumn("host time")],
              transfers.map((t) => [t.from === null ? `fill of ${t.to}` : `${t.from} to ${t.to}`, t.count, t.bytes,
                                    ifTimed(t, t.gpuTime), ifTimed(t, t.rate), t.hostTime])),
    element("div.grid.pair",
            tableCard("Memory",
                      [keyColumn("kind"), countColumn("allocations"), bytesColumn("bytes"), bytesColumn("peak"),
                       countColumn("never freed"), bytesColumn("holding")],
                      memory.map((m) => [m.memory, m.count, m.bytes, m.peakBytes, m.neverFreed, m.neverFreedBytes])),
            tableCard("Other calls", [keyColumn("what"), countColumn("calls"), timeColumn("host time")],
                      others.filter(([, calls]) => calls.count !== "0")
                        .map(([name, calls]) => [name, calls.count, calls.hostTime]))),
  ];
}

function timeSpentSection({hostTotals: totals}) {
  if (!totals.devices.length && !totals.phases.length) {
    return emptyNote("The host's side was not recorded. Add `--host-trace` to see phases, and how " +
                     "the time divides into kernels, transfers, launching and an idle GPU.");
  }
  return [totals.devices.length ? totals.devices.map(timeBar)
            : emptyNote("Add `--host-trace` to see where the time went."),
          totals.kernels.some(({probed}) => probed !== "0") &&
            note("The time of a probed launch includes that of its probes."),
          phaseTable(totals), hostTables(totals)];
}
