// The values of hist() and lhist() as bars.

function bucketName({min, max, excludesMax}) {
  if (max === "nan") return "NaN";
  if (max === null) return `≥ ${numberText(min)}`;
  if (min === null) return `${excludesMax ? "<" : "≤"} ${numberText(max)}`;
  if (excludesMax) return `[${numberText(min)}, ${numberText(max)})`;
  return min === max ? numberText(min) : `${numberText(min)} – ${numberText(max)}`;
}

function histogramCard(probe, headings, {name, key, place, buckets}) {
  const total = buckets.reduce((sum, {count}) => sum + BigInt(count), 0n);
  const peak = largest(buckets.map(({count}) => Number(count)));
  const rows = buckets.map((bucket, i) => [
    i > 0 && bucket.index !== buckets[i - 1].index + 1 &&
      element("tr.skip", element("th", {title: "Empty buckets"}, "⋯")),
    element("tr", element("th", {scope: "row"}, bucketName(bucket)),
            element("td.track", element("i", {style: {"--share": Number(bucket.count) / peak}})),
            element("td.number", grouped(bucket.count)),
            element("td.number.share", percent(Number(bucket.count) / Number(total)))),
  ]);
  const label = headings.map(({name: part, kind}, i) =>
    `${part} ${kind === "file" ? baseName(key[i]) : key[i]}`).join(" · ");
  return element(
    "figure.card.histogram",
    element("figcaption", element("div.heading", element("b", name), element("span.badge", probe),
                                  place && sourceLink(place)),
            element("p.note", {title: label}, counted(total, "value"), label && ` · ${label}`)),
    element("div.scroll", element("table", element("tbody", rows))));
}

function histogramsSection(data) {
  const cards = data.probes.flatMap(({name, spec, histograms: {headings, shown}}) =>
    shown.map((histogram) => histogramCard(probeName(data, name, spec), headings, histogram)));
  if (!cards.length) {
    return emptyNote("No histogram has a value. Try `-p mem-latency`, or give a probe " +
                     "`aggregate: {h: hist(x)}`.");
  }
  const leftOut = data.probes.reduce((sum, {histograms}) => sum + histograms.total, 0) - cards.length;
  return [element("div.grid", cards),
          leftOut > 0 && note(`Not shown: ${counted(leftOut, "histogram")}. \`--format json\` has all.`)];
}
