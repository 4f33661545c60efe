// Phases, and where the time went: kernels, transfers, launching, or an idle GPU.

const TIME_PARTS = [["kernels", "Kernels", "series-0"], ["transfers", "Transfers", "transfer"],
                    ["launchOverhead", "Launch overhead", "series-2"], ["idle", "GPU idle", "neutral"]];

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

function timeSpentSection({results: {devices, hostTables}}) {
  if (!hostTables.length) {
    return emptyNote("The host's side was not recorded. Add `--host-trace` to see phases, and how " +
                     "the time divides into kernels, transfers, launching and an idle GPU.");
  }
  return [devices.map(timeBar), hostTables.map((json) => tableCard(json))];
}
