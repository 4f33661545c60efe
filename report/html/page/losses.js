// What was skipped or lost.

/** Each reason why the page may not tell the whole story, in a few words. */
function concernsOf({results}) {
  return [
    results.gaps.length > 0 && "results may be missing",
    results.lost !== "0" && `${counted(results.lost, "event")} lost`,
    results.overflowed && "a table overflowed",
    results.unprobedKernels > 0 && `${counted(results.unprobedKernels, "kernel")} could not be probed`,
    results.warnings.length > 0 && counted(results.warnings.length, "warning"),
    results.stopped && "the program was stopped",
  ].filter(Boolean);
}

function lossesSection(data) {
  const {results} = data;
  const messages = [
    ...results.gaps.map((gap) => `Results may be missing: ${gap}`),
    ...results.warnings.map((warning) => `Warning: ${warning}`),
    results.stopped && `Note: ${results.stopped}`,
    data.hasMorePictures && "Some timelines or heat maps had no room on the page. Their events are in all counts.",
  ].filter(Boolean);
  const isWhole = !messages.length && !results.unprobedTables.length && !concernsOf(data).length;
  return [
    isWhole && note("No launch was skipped and no event was lost.", "whole"),
    messages.length > 0 && element("ul.card.messages", messages.map((text) => element("li", text))),
    results.unprobedTables.map((json) => tableCard(json, "div.card.skipped")),
    results.coverageTables.map((json) => tableCard(json)),
  ];
}
