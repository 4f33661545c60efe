// Each probe's rows and first events.

/** The link to the source says what these columns would. */
function withoutPlaceColumns({headings, rows}) {
  const repeats = ({name, kind}, i) => rows.every(({cells, place}) =>
    place && (kind === "file" ? cells[i] === place.file : name === "line" && cells[i] === String(place.line)));
  const kept = headings.map((heading, i) => !repeats(heading, i));
  const keep = (items) => items.filter((_, i) => kept[i]);
  return {headings: keep(headings), rows: rows.map((row) => ({...row, cells: keep(row.cells)}))};
}

function probeTable(json, hasBars = false) {
  const {headings, rows} = withoutPlaceColumns(json);
  const firstValue = headings.findIndex(({kind}) => kind === "value");
  const columns = headings.map((heading, i) => ({...heading, bar: hasBars && i === firstValue && rows.length > 1}));
  return [table(columns, rows),
          json.total > rows.length && note(
            `These are the largest ${grouped(rows.length)} of ${grouped(json.total)} rows. ` +
            "`--format json` has all.")];
}

function probeCard(data, probe) {
  const counts = data.results.specs.find(({number}) => number === probe.spec)?.probes[probe.index];
  const rates = counts?.rates.join(", then 1 in ") ?? "1";
  const facts = [counts && counted(counts.sites, "site"),
                 probe.table && counted(probe.table.total, "row"),
                 probe.events && counts && counted(counts.delivered, "event"),
                 rates !== "1" && `sampled 1 in ${rates}, not scaled`];
  const hasRows = probe.table?.rows.length > 0;
  return element(
    "div.card.probe",
    element("div.heading", element("h3", probeName(data, probe.name, probe.spec)),
            element("span.total", facts.filter(Boolean).join(" · "))),
    hasRows && probeTable(probe.table, true),
    probe.spreads && element("details", element("summary", "By device and process"), probeTable(probe.spreads)),
    probe.events && element("details", {open: !hasRows}, element("summary", "First events"),
                            probeTable(probe.events)));
}

function tablesSection(data) {
  const probes = data.probes.filter((probe) => probe.table?.rows.length || probe.events);
  if (!probes.length) {
    return emptyNote("No probe has a row or an event. Try `-p inst-mix`, or give a probe an " +
                     "`aggregate` or a `capture`.");
  }
  return probes.map((probe) => probeCard(data, probe));
}
