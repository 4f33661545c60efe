// The values of hist() and lhist() as bars.

function histogramCard(probe, {name, label, place, buckets}) {
  const total = buckets.reduce((sum, {count}) => sum + BigInt(count), 0n);
  const peak = largest(buckets.map(({count}) => Number(count)));
  const rows = buckets.map((bucket) => [
    bucket.followsGap && element("tr.skip", element("th", {title: "Empty buckets"}, "⋯")),
    element("tr", element("th", {scope: "row"}, bucket.range),
            element("td.track", element("i", {style: {"--share": Number(bucket.count) / peak}})),
            element("td.number", grouped(bucket.count)),
            element("td.number.share", percent(Number(bucket.count) / Number(total)))),
  ]);
  return element(
    "figure.card.histogram",
    element("figcaption", element("div.heading", element("b", name), element("span.badge", probe),
                                  place && sourceLink(place)),
            element("p.note", {title: label}, counted(total, "value"), label && ` · ${label}`)),
    element("div.scroll", element("table", element("tbody", rows))));
}

function histogramsSection(data) {
  const cards = data.probes.flatMap(({name, spec, histograms}) =>
    histograms.map((histogram) => histogramCard(probeName(data, name, spec), histogram)));
  if (!cards.length) {
    return emptyNote("No histogram has a value. Try `-p mem-latency`, or give a probe " +
                     "`aggregate: {h: hist(x)}`.");
  }
  const leftOut = data.probes.reduce((sum, {histogramCount}) => sum + histogramCount, 0) - cards.length;
  return [element("div.grid", cards),
          leftOut > 0 && note(`Not shown: ${counted(leftOut, "histogram")}. \`--format json\` has all.`)];
}
