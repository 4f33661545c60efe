// A table that sorts by any column, and shows more rows on request.

const FIRST_ROWS = 10;
const MORE_ROWS = 200;

/** What a cell's text sorts as: a BigInt, a number, or failing those the text. */
function sortKey(text) {
  if (/^(-?\d+|0x[\da-f]+)$/.test(text)) return BigInt(text);
  const value = Number(text.replace("inf", "Infinity"));
  return text === "" || Number.isNaN(value) ? text : value;
}

function compareKeys(a, b) {
  if ((typeof a === "string") !== (typeof b === "string")) return typeof a === "string" ? -1 : 1;
  return a < b ? -1 : a > b ? 1 : 0;
}

/**
 * `rows` are {cells, place}, where the cells are strings. A column is {name, kind, show, bar}:
 * its kind is "key", "file" or "value", `show` makes what is seen of a cell, and `bar` asks for one.
 */
function table(columns, rows, firstRows = FIRST_ROWS) {
  const keyed = rows.map((row) => ({...row, keys: row.cells.map(sortKey)}));
  const isNumeric = columns.map(({kind}, i) =>
    kind === "value" || keyed.every((row) => typeof row.keys[i] !== "string"));
  const peaks = columns.map((_, i) => largest(keyed.map((row) => Number(row.keys[i]))));
  const hasPlaces = rows.some((row) => row.place);
  const body = element("tbody");
  let shown = firstRows;

  function cell(row, i) {
    const {kind, show, bar} = columns[i];
    const text = row.cells[i];
    const seen = show ? show(text, row)
      : kind === "value" ? numberText(text) : kind === "file" ? baseName(text) : text;
    const node = element(isNumeric[i] ? "td.number" : "td", {title: text}, seen);
    if (bar && row.keys[i] > 0) {
      node.classList.add("bar");
      node.style.setProperty("--share", Number(row.keys[i]) / peaks[i]);
    }
    return node;
  }

  const more = button("", () => {
    shown += MORE_ROWS;
    fill();
  });
  more.className = "more";

  function fill() {
    body.replaceChildren(...keyed.slice(0, shown).map((row) =>
      element("tr", columns.map((_, i) => cell(row, i)),
              hasPlaces && element("td", row.place && sourceLink(row.place)))));
    more.hidden = shown >= keyed.length;
    more.textContent = more.hidden ? "" : `Show more (${grouped(keyed.length - shown)} left)`;
  }

  const headings = columns.map(({name}, i) =>
    element(isNumeric[i] ? "th.number" : "th", {scope: "col"}, button(name, () => {
      const isDescending = headings[i].ariaSort ? headings[i].ariaSort === "ascending" : isNumeric[i];
      for (const heading of headings) heading.ariaSort = null;
      headings[i].ariaSort = isDescending ? "descending" : "ascending";
      keyed.sort((a, b) => compareKeys(a.keys[i], b.keys[i]) * (isDescending ? -1 : 1));
      fill();
    })));
  fill();
  const head = element("thead", element("tr", headings, hasPlaces && element("th", "source")));
  return element("div.table", element("div.scroll", element("table", head, body)), more);
}
