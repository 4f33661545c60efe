// Turns the spans in the data into the tracks of a timeline, on one axis of nanoseconds.

const SPAN_FIELDS = 10;
const MOST_LANES = 128;

/** How many spans run at each moment, kept as its integral over time. */
class Load {
  constructor() {
    this.times = [];
    this.areas = [];
    this.peak = 0;
  }

  /** `level` spans ran since the last time given. */
  extend(time, level) {
    const last = this.times.length - 1;
    const length = last < 0 ? 0 : time - this.times[last];
    if (last >= 0 && length <= 0) return;
    this.areas.push(last < 0 ? 0 : this.areas[last] + level * length);
    this.times.push(time);
    if (level > this.peak) this.peak = level;
  }

  /** `spans` are in the order in which they begin. */
  static ofSpans(spans) {
    const load = new Load();
    const ends = new Float64Array(spans.map((span) => span.end)).sort();
    for (let begun = 0, ended = 0; ended < ends.length;) {
      const level = begun - ended;
      const begins = begun < spans.length && spans[begun].begin <= ends[ended];
      load.extend(begins ? spans[begun++].begin : ends[ended++], level);
    }
    return load;
  }

  static ofBins(starts, width, {busy = [], running = []} = {}) {
    const load = new Load();
    busy.forEach((time, i) => {
      load.extend(starts[i], running[i - 1] ?? 0);
      load.extend(starts[i] + width, time / width);
    });
    return load;
  }

  /** Adds to `levels` the average between each two of `edges`, which rise. */
  addLevels(edges, levels) {
    const {times, areas} = this;
    if (!times.length) return levels;
    let at = lastAtMost(times.length, (i) => times[i], edges[0]);
    let before = 0;
    for (let i = 0; i < edges.length; ++i) {
      while (at + 1 < times.length && times[at + 1] <= edges[i]) ++at;
      let area = at < 0 ? 0 : areas[at];
      if (at >= 0 && at + 1 < times.length) {
        area += (areas[at + 1] - area) * (edges[i] - times[at]) / (times[at + 1] - times[at]);
      }
      if (i > 0) levels[i - 1] += (area - before) / (edges[i] - edges[i - 1]) || 0;
      before = area;
    }
    return levels;
  }
}

/** One row: the spans that were kept, stacked in lanes, and the load of those that were binned. */
class Track {
  constructor(spans, binned) {
    this.spans = spans;
    this.binned = binned;
    const ends = [];
    for (const span of spans) {
      const free = ends.findIndex((end) => end <= span.begin);
      span.lane = free >= 0 ? free : Math.min(ends.length, MOST_LANES - 1);
      ends[span.lane] = Math.max(span.end, ends[span.lane] ?? span.end);
    }
    this.lanes = Math.max(ends.length, 1);
  }

  /** The average number of spans that run between each two of `edges`. */
  levels(edges) {
    this.kept ??= Load.ofSpans(this.spans);
    return this.kept.addLevels(edges, this.binnedLevels(edges));
  }

  binnedLevels(edges) {
    return this.binned.addLevels(edges, new Float64Array(edges.length - 1));
  }

  /** The last span of `lane` that touches [from, to]. */
  spanAt(lane, from, to) {
    return this.spans.findLast((span) => span.lane === lane && span.begin <= to && span.end >= from);
  }
}

/** What Spans::json() wrote. `shift`, a BigInt, puts its times on the axis. */
class SpanSet {
  constructor(json, names, shift) {
    const base = Number(BigInt(json.origin) + shift);
    const {kept} = json;
    const spans = [];
    for (let i = 0; i < kept.length; i += SPAN_FIELDS) {
      const begin = base + kept[i];
      spans.push({begin, end: begin + kept[i + 1], row: kept[i + 2], name: names[kept[i + 3]],
                  launch: kept[i + 4], details: kept.slice(i + 5, i + SPAN_FIELDS), lane: 0});
    }
    this.json = json;
    this.spans = spans;
    this.byRow = groupBy(spans, (span) => span.row);
    this.starts = json.bins.map((start) => base + start);
    this.extent = json.count ? [base + json.first, base + json.last] : null;
    this.cutoff = json.cutoff === null ? null : base + json.cutoff;
  }

  rows() {
    return [...new Set([...this.byRow.keys(), ...this.json.rows.map(({row}) => row)])];
  }

  track(row) {
    const bins = this.json.rows.find((entry) => entry.row === row);
    return new Track(this.byRow.get(row) ?? [], Load.ofBins(this.starts, this.json.width, bins));
  }

  /** The stretches in which something runs. */
  busyTimes() {
    const binned = this.starts.map((start, i) => {
      const goesOn = this.json.rows.some(({running}) => running[i] > 0);
      return [start, goesOn ? this.starts[i + 1] : start + this.json.width];
    });
    const kept = [];
    for (const {begin, end} of this.spans) addToUnion(kept, begin, end);
    return kept.concat(binned);
  }
}

/** The sets of the host's layers and of `timeline`, which may be null. Time 0 is the first event. */
function spanSetsOf(host, timeline) {
  const firstOf = (spans) => BigInt(spans.origin) + BigInt(spans.first);
  const layers = ["phases", "calls", "gpuWork"];
  const firsts = layers.map((layer) => host[layer].spans).filter(({count}) => count).map(firstOf);
  const clock = timeline && host.clocks.find(({origin}) =>
    isSameProcess(origin, timeline.origin) && origin.device === timeline.origin.device);
  if (clock && timeline.warps.count) firsts.push(firstOf(timeline.warps) + BigInt(clock.offset));
  const zero = firsts.reduce((a, b) => (b < a ? b : a), firsts[0] ?? 0n);
  const sets = {clock};
  for (const layer of layers) sets[layer] = new SpanSet(host[layer].spans, host.names, -zero);
  for (const part of timeline ? ["warps", "launches"] : []) {
    const shift = clock ? BigInt(clock.offset) - zero : -firstOf(timeline.warps);
    sets[part] = new SpanSet(timeline[part], timeline.names, shift);
  }
  return sets;
}
