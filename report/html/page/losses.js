// What was skipped or lost.

/** Each reason why the page may not tell the whole story, in a few words. */
function concernsOf({results}) {
  const probes = results.specs.flatMap((spec) => spec.probes);
  const wanted = new Set(results.skipped.filter(({wasWanted}) => wasWanted).map(({kernel}) => kernel));
  return [
    results.gaps.length > 0 && "results may be missing",
    results.lost !== "0" && `${counted(results.lost, "event")} lost`,
    probes.some(({overflow}) => overflow !== "0") && "a table overflowed",
    wanted.size > 0 && `${counted(wanted.size, "kernel")} could not be probed`,
    results.warnings.length > 0 && counted(results.warnings.length, "warning"),
    results.stopped && "the program was stopped",
  ].filter(Boolean);
}

function skippedCard(kernels) {
  const {explanation, reason, remedy} = kernels[0];
  const rows = kernels.map(({kernel, launches, detail}) => ({cells: [kernel, launches, detail]}))
    .sort((a, b) => b.cells[1] - a.cells[1]);
  return element(
    "div.card.skipped",
    element("div.heading", element("h3", `Ran unprobed: ${explanation}`), element("span.badge", reason)),
    table([keyColumn("kernel"), countColumn("launches"), keyColumn("detail")], rows),
    note(`Remedy: ${remedy}`));
}

function disturbanceCard(data) {
  const sides = (name) => [countColumn(name), countColumn("with probes")];
  const rows = data.results.kernels.map(({kernel, spec, threads, before, after}) => [
    probeName(data, kernel, spec), threads,
    ...["registers", "localBytes", "occupancy"].flatMap((key) => [before[key], after[key]])]);
  return tableCard("What the probes did to each kernel",
                   [keyColumn("kernel"), countColumn("threads"),
                    ...["registers", "local bytes", "occupancy %"].flatMap(sides)], rows);
}

function lossesSection(data) {
  const {results} = data;
  const messages = [
    ...results.gaps.map((gap) => `Results may be missing: ${gap}`),
    ...results.warnings.map((warning) => `Warning: ${warning}`),
    results.stopped && `Note: ${results.stopped}`,
    data.hasMorePictures && "Some timelines or heat maps had no room on the page. Their events are in all counts.",
  ].filter(Boolean);
  const probes = results.specs.flatMap((spec) => spec.probes.map((probe) => [
    probeName(data, probe.name, spec.number), probe.sites, probe.delivered, probe.lost, probe.overflow,
    probe.unclosed, probe.rates.map((rate) => (rate === 1 ? "no" : `1 in ${rate}`)).join(", then "),
    probe.limitReached ? "reached" : "–"]));
  const isWhole = !messages.length && !results.skipped.length && !concernsOf(data).length;
  return [
    isWhole && note("No launch was skipped and no event was lost.", "whole"),
    messages.length > 0 && element("ul.card.messages", messages.map((text) => element("li", text))),
    [...groupBy(results.skipped, ({reason}) => reason).values()].map(skippedCard),
    tableCard("Probes",
              [keyColumn("probe"), ...["sites", "events", "lost", "overflow", "unclosed"].map(countColumn),
               keyColumn("sampled"), keyColumn("limit")], probes, 20),
    disturbanceCard(data),
  ];
}
