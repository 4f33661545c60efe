// Reads the data and puts the page together.

const SECTIONS = [
  ["findings", "Findings", findingsSection],
  ["source", "Source", sourceSection],
  ["roofline", "Roofline", rooflineSection],
  ["stacks", "Call stacks", flameGraphSection],
  ["timeline", "Timeline", timelineSection],
  ["memory", "Memory", heatMapSection],
  ["histograms", "Histograms", histogramsSection],
  ["tables", "Tables", tablesSection],
  ["time", "Phases and time", timeSpentSection],
  ["losses", "Skipped or lost", lossesSection],
];

function overview(data) {
  const {results} = data;
  const findings = data.probes.reduce((sum, probe) => sum + (probe.findings?.total ?? 0),
                                      data.verdict?.findings.length ?? 0);
  const figure = (value, name, href, isNotable) =>
    element(isNotable ? "a.figure.notable" : "a.figure", {href}, element("b", grouped(value)), name);
  const specs = [...new Set(results.specs.flatMap((sources) => sources.map(baseName)))];
  const concerns = concernsOf(data);
  return element(
    "div", {id: "overview"},
    element("div.title", element("h1", "Probe report"), element("p.note", specs.join(" · "))),
    element("div.figures", figure(findings, "Findings", "#findings", findings > 0),
            figure(results.probed, "Launches probed", "#losses"),
            figure(results.unprobed, "Unprobed", "#losses"), figure(results.delivered, "Events", "#tables"),
            figure(results.lost, "Lost", "#losses", results.lost !== "0")),
    results.trace && element("p.concerns", "The events went to a trace, not to this page. To see them: ",
                             element("code", `ptxprobe report ${results.trace} --format html -o FILE`)),
    concerns.length > 0 && element("a.concerns", {href: "#losses"}, `Take care: ${concerns.join("; ")}.`));
}

function setUpTheme() {
  const toggle = document.getElementById("theme");
  const system = matchMedia("(prefers-color-scheme: dark)");
  const set = (isDark) => {
    document.documentElement.className = isDark ? "dark" : "";
    toggle.textContent = isDark ? "Light" : "Dark";
    toggle.onclick = () => set(!isDark);
    dispatchEvent(new Event("themechange"));
  };
  system.onchange = () => set(system.matches);
  set(system.matches);
}

function main() {
  const data = JSON.parse(document.getElementById("data").textContent);
  loadSources(data.sources, allFindings(data));
  document.querySelector("main").append(overview(data), ...SECTIONS.map(([id, title, build]) =>
    element("section", {id}, element("h2", title), build(data))));
  document.querySelector("nav").append(...SECTIONS.map(([id, title]) => element("a", {href: `#${id}`}, title)));
  addEventListener("scroll", hideTooltip);
  setUpTheme();  // Which also draws the pictures.
}

main();
