// A profile's verdict, and what its rules and the probes' reports found, each with its source line.

function findingCard({probe, message, gain, context, place}) {
  const text = place && sourceText(place).trim();
  // The built-ins start with the place, which the link gives.
  const prefix = place && !place.code && `${placeName(place)} in `;
  return element(
    "li.card.finding",
    element("div.heading", place && sourceLink(place), element("span.badge", probe), gain && element("span.total", gain)),
    element("p", prefix && message.startsWith(prefix) ? `In ${message.slice(prefix.length)}` : message),
    text && element("pre", highlighted(text, place.file)),
    context && element("p.note", context));
}

const allFindings = (data) => [...(data.verdict?.findings ?? []), ...findingsOfProbes(data)];

function findingsOfProbes(data) {
  return data.probes.flatMap(({name, spec, findings}) =>
    (findings?.shown ?? []).map((finding) => ({...finding, probe: probeName(data, name, spec)})));
}

function findingsSection(data) {
  return [data.lastEvents.map((json) => tableCard(json, "div.card.last-events")),
          data.verdict && element("p.card.verdict", data.verdict.text), probeFindings(data)];
}

function probeFindings(data) {
  const reports = data.probes.filter(({findings}) => findings);
  if (!reports.length && !data.verdict) {
    return emptyNote("No probe makes findings. Try a built-in such as `-p coalescing`, or give a " +
                     "probe a `report`.");
  }
  const remarks = reports.map(({name, spec, findings: {shown, total, ifNone}}) => {
    const remark = total === 0 ? ifNone
      : total > shown.length && `has ${counted(total - shown.length, "more finding")}, not shown`;
    return remark && element("span", element("b", probeName(data, name, spec)), ` ${remark}. `);
  }).filter(Boolean);
  return [element("ol.findings", allFindings(data).map(findingCard)),
          remarks.length > 0 && element("p.note", remarks)];
}
