// Each probe's rows and first events, and the run's other tables.

function probeCard(data, probe) {
  const rates = probe.rates.join(", then 1 in ");
  const facts = [counted(probe.sites, "site"), probe.table && counted(probe.table.total, "row"),
                 probe.events && counted(probe.delivered, "event"),
                 rates !== "1" && `sampled 1 in ${rates}, not scaled`];
  return element(
    "div.card.probe",
    element("div.heading", element("h3", probeName(data, probe.name, probe.spec)),
            element("span.total", facts.filter(Boolean).join(" · "))),
    probe.table && table(probe.table, true),
    probe.spreads && element("details", element("summary", "By device and process"), table(probe.spreads)),
    probe.events && element("details", {open: !probe.table}, element("summary", "First events"),
                            table(probe.events)));
}

function tablesSection(data) {
  const probes = data.probes.filter((probe) => probe.table || probe.events);
  const cards = [...probes.map((probe) => probeCard(data, probe)),
                 ...data.results.tables.map((json) => tableCard(json))];
  return cards.length ? cards : emptyNote("No probe has a row or an event. Try `-p inst-mix`, or " +
                                          "give a probe an `aggregate` or a `capture`.");
}
