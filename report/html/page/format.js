// Numbers as people read them. Integers come as strings or BigInts, and keep all their digits.

const grouped = (integer) => String(integer).replace(/\B(?=(\d{3})+$)/g, ",");
const isInteger = (text) => /^-?\d+$/.test(text);
const hex = (address) => `0x${address.toString(16)}`;
const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

function counted(count, singular, plural = `${singular}s`) {
  return `${grouped(count)} ${String(count) === "1" ? singular : plural}`;
}

/** A count or a measure. Floats are cut to six digits. */
function numberText(text) {
  if (isInteger(text)) return grouped(text);
  const value = Number(text);
  if (!Number.isFinite(value)) return text;
  const isLarge = Math.abs(value) >= 1e5 && Math.abs(value) < 1e15;
  if (isLarge) return grouped(Math.round(value));
  return String(Number(value.toPrecision(6))).replace(/^-?\d+/, grouped);
}

function inUnits(amount, base, units, digits) {
  let value = Number(amount);
  let unit = 0;
  for (; Math.abs(value) >= base && unit + 1 < units.length; ++unit) value /= base;
  return `${Number(value.toPrecision(Math.abs(value) >= 1000 ? 12 : digits))} ${units[unit]}`;
}

const duration = (ns, digits = 3) => inUnits(ns, 1000, ["ns", "µs", "ms", "s"], digits);
const bytes = (count, digits = 3) =>
  inUnits(count, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"], digits);

/** A moment, with the digits that tell it from one `step` later. */
function moment(ns, step) {
  const digits = Math.floor(Math.log10(Math.abs(ns) || 1)) - Math.floor(Math.log10(step)) + 1;
  return ns === 0 ? "0" : duration(ns, clamp(digits, 3, 16));
}

function percent(share) {
  return share > 0 && share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
}

const processName = ({host, pid}) => `${host ? `${host}, ` : ""}pid ${pid}`;
const originName = (origin) => `${processName(origin)}, GPU ${origin.device}`;
const isSameProcess = (a, b) => a.host === b.host && a.pid === b.pid;

/** A probe's name, with its spec where the run had several. */
function probeName(data, name, spec) {
  return data.results.specs.length > 1 ? `${name} (spec ${spec})` : name;
}
