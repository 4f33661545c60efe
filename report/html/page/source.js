// The source, with each probe's number beside each line and the findings under their lines.

const CONTEXT_LINES = 3;
const SHORT_FILE_LINES = 40;
const FILES_OPEN_AT_FIRST = 4;
const LINES_AT_ONCE = 400;
const KEYWORDS = new Set(
  ("auto bool break case char class const constexpr continue def default do double elif else " +
   "enum extern float for from if import inline int long namespace return short sizeof static " +
   "struct switch template typename unsigned using void volatile while __device__ __global__ " +
   "__host__ __restrict__ __shared__ __forceinline__").split(" "));
const C_TOKENS = /(\/\/.*|\/\*.*?\*\/)|("(?:\\.|[^"\\])*"|\b\d[\w.]*)|(#?\w+)/g;
const PYTHON_TOKENS = /(#.*)|("(?:\\.|[^"\\])*"|\b\d[\w.]*)|(\w+)/g;

/** The SourceViews, by fileKey(). */
const sourceViews = new Map();
const fileKey = ({file, code}) => `${code}:${file}`;

function highlighted(text, file) {
  if (text.length > 1000) return text;
  const parts = [];
  let done = 0;
  for (const match of text.matchAll(file.endsWith(".py") ? PYTHON_TOKENS : C_TOKENS)) {
    const [token, comment, literal] = match;
    const isKeyword = KEYWORDS.has(token) || token[0] === "#";
    const kind = comment ? "comment" : literal ? "literal" : isKeyword && "keyword";
    if (!kind) continue;
    parts.push(text.slice(done, match.index), element(`span.${kind}`, token));
    done = match.index + token.length;
  }
  return [...parts, text.slice(done)];
}

function placeName({file, code, line}) {
  if (code === "SASS") return `SASS:0x${line.toString(16)}`;
  return code ? `PTX line ${line}` : `${baseName(file)}:${line}`;
}

function sourceText(place) {
  return sourceViews.get(fileKey(place))?.source.lines[place.line - 1] ?? "";
}

function sourceLink(place) {
  const view = sourceViews.get(fileKey(place));
  if (!view) return placeName(place);
  const onclick = (event) => {
    event.preventDefault();
    view.goTo(place.line);
  };
  return element("a.place", {href: "#source", title: place.file, onclick}, placeName(place));
}

/** One file. Its rows are made when it is first opened. */
class SourceView {
  constructor(source, columns, findings) {
    this.source = source;
    this.columns = columns;
    this.counts = groupBy(source.counts, ([line]) => line);
    this.findings = groupBy(findings, ({place}) => place.line);
    this.used = [...new Set(source.counts.map(([, column]) => column))].sort((a, b) => a - b);
    this.shown = new Set();
    const counted = [...this.counts.keys()].slice(0, LINES_AT_ONCE);
    for (const line of [...this.findings.keys(), ...counted]) this.includeAround(line);
    if (source.lines.length <= SHORT_FILE_LINES) source.lines.forEach((_, i) => this.shown.add(i + 1));
    this.body = element("tbody");
    this.node = element("details.card.file", {ontoggle: () => this.rows || this.fill()},
                        this.summary(findings.length), this.problem(),
                        element("div.scroll", element("table.code", this.head(), this.body)));
  }

  summary(findings) {
    const {file, code, lines} = this.source;
    return element("summary", element("b", code || baseName(file)),
                   element("span.path", {title: file}, file),
                   !lines.length && element("span.total", "no source"),
                   findings > 0 && element("span.badge", counted(findings, "finding")));
  }

  problem() {
    const {code, problem, lines} = this.source;
    if (code) return note("This code was compiled without line information.", "missing");
    if (problem) return note(`The file ${problem}, so only its counts are shown.`, "missing");
    return largest([...this.counts.keys()]) > lines.length &&
      note("The file is shorter than the one that was compiled, so it has changed.", "missing");
  }

  head() {
    const headings = this.used.map((column) => this.columns[column]).map(({probe, unit}) =>
      element("th.number", {scope: "col"}, element("small", probe), unit));
    return element("thead", element("tr", headings, element("th.number", "line"), element("th")));
  }

  exists(line) {
    return (line >= 1 && line <= this.source.lines.length) || this.counts.has(line);
  }

  includeAround(line) {
    for (let i = -CONTEXT_LINES; i <= CONTEXT_LINES; ++i) {
      if (this.exists(line + i)) this.shown.add(line + i);
    }
  }

  lineRow(line) {
    const cells = this.used.map((column) => {
      const count = this.counts.get(line)?.find((entry) => entry[1] === column)?.[2];
      if (count === undefined) return element("td");
      const style = {"--share": Math.max(Number(count) / this.columns[column].peak, 0) || 0};
      return element("td.number.bar", {title: count, style}, numberText(count));
    });
    const code = highlighted(this.source.lines[line - 1] ?? "", this.source.file);
    const row = element(this.findings.has(line) ? "tr.flagged" : "tr", {tabIndex: -1}, cells,
                        element("td.line", String(line)), element("td.text", code));
    this.rows.set(line, row);
    const remarks = (this.findings.get(line) ?? []).map(({message}) =>
      element("tr.remark", element("td", {colSpan: cells.length + 1}), element("td", element("p", message))));
    return [row, ...remarks];
  }

  /** A button for `lines`, which are not shown. */
  gapRow(lines) {
    const reveal = () => {
      for (const line of lines.slice(0, LINES_AT_ONCE)) this.shown.add(line);
      this.fill();
      this.rows.get(lines[0]).focus({preventScroll: true});
    };
    return element("tr.gap", element("td", {colSpan: this.used.length + 1}),
                   element("td", button(`⋯ ${counted(lines.length, "more line")}`, reveal)));
  }

  fill() {
    this.rows = new Map();
    const all = new Set([...this.source.lines.map((_, i) => i + 1), ...this.counts.keys()]);
    const rows = document.createDocumentFragment();
    let gap = [];
    for (const line of [...all].sort((a, b) => a - b)) {
      if (!this.shown.has(line)) {
        gap.push(line);
        continue;
      }
      if (gap.length) rows.append(this.gapRow(gap));
      gap = [];
      rows.append(...this.lineRow(line));
    }
    if (gap.length) rows.append(this.gapRow(gap));
    this.body.replaceChildren(rows);
  }

  open() {
    this.fill();
    this.node.open = true;
  }

  goTo(line) {
    this.includeAround(line);
    this.open();
    this.rows.get(line)?.scrollIntoView({block: "center"});
    this.rows.get(line)?.focus({preventScroll: true});
  }
}

/** Comes before any sourceLink(). */
function loadSources({columns, files}, findings) {
  for (const [, column, count] of files.flatMap((file) => file.counts)) {
    columns[column].peak = largest([Number(count)], columns[column].peak);
  }
  const byFile = groupBy(findings.filter(({place}) => place), ({place}) => fileKey(place));
  for (const source of files) {
    sourceViews.set(fileKey(source), new SourceView(source, columns, byFile.get(fileKey(source)) ?? []));
  }
}

function sourceSection() {
  const views = [...sourceViews.values()].sort((a, b) => b.findings.size - a.findings.size);
  if (!views.length) {
    return emptyNote("No probe counts by line. Try `-p hotspots`, or give a probe `by: [file, line]`.");
  }
  const readable = views.filter(({source}) => source.lines.length);
  for (const view of readable.length ? readable.slice(0, FILES_OPEN_AT_FIRST) : [views[0]]) view.open();
  return views.map((view) => view.node);
}
