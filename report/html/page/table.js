// A table that sorts by any column, and shows more rows on request.

const FIRST_ROWS = 12;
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

/** A table from table_json(), with its notes. With `hasBars`, its first amount gets bars. */
function table({columns, rows, total, notes}, hasBars = false) {
  const keyed = rows.map((row) => ({...row, keys: row.cells.map(sortKey)}));
  const barColumn = hasBars && rows.length > 1 ? columns.findIndex(({isAmount}) => isAmount) : -1;
  const peak = largest(keyed.map((row) => Number(row.keys[barColumn])));
  const hasPlaces = rows.some((row) => row.place);
  const body = element("tbody");
  let shown = FIRST_ROWS;

  function cell(row, i) {
    const node = element(columns[i].isNumber ? "td.number" : "td", {title: row.cells[i]}, row.shown[i]);
    if (i === barColumn && row.keys[i] > 0) {
      node.classList.add("bar");
      node.style.setProperty("--share", Number(row.keys[i]) / peak);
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

  const headings = columns.map(({name, isNumber}, i) =>
    element(isNumber ? "th.number" : "th", {scope: "col"}, button(name, () => {
      const isDescending = headings[i].ariaSort ? headings[i].ariaSort === "ascending" : isNumber;
      for (const heading of headings) heading.ariaSort = null;
      headings[i].ariaSort = isDescending ? "descending" : "ascending";
      keyed.sort((a, b) => compareKeys(a.keys[i], b.keys[i]) * (isDescending ? -1 : 1));
      fill();
    })));
  fill();
  const head = element("thead", element("tr", headings, hasPlaces && element("th", "source")));
  return [element("div.table", element("div.scroll", element("table", head, body)), more),
          total > rows.length && note(`These are ${grouped(rows.length)} of ${grouped(total)} rows. ` +
                                      "`--format json` has all."),
          notes.map((text) => element("p.note", text))];
}

/** A table that stands alone, under its title. */
function tableCard(json, kind = "div.card") {
  return json && element(kind, json.title && element("div.heading", element("h3", json.title)),
                         json.caption && element("p", json.caption), table(json));
}
