// One heat map, as a view for a Plot: addresses from top to bottom, time from left to right.

const HEAT_HEIGHT = 440;
const SMALLEST_CELL = 2;
const LAUNCH_SHIFT = 32n;

/**
 * The bins of one axis. Their starts are BigInts; a place is a number that counts bins from the
 * first, with gaps cut to `longestGap` so that it stays exact.
 */
class Bins {
  constructor(starts, shift, longestGap) {
    this.starts = starts.map(BigInt);
    this.width = 2 ** shift;
    this.places = [0];
    for (let i = 1; i < starts.length; ++i) {
      const step = Number((this.starts[i] - this.starts[i - 1]) >> BigInt(shift));
      this.places.push(this.places[i - 1] + Math.min(step, longestGap + 1));
    }
  }

  scale(options) {
    return new Scale(unionOf(this.places.map((place) => [place, place + 1])), {finest: 4, ...options});
  }

  indexAt(place) {
    return Math.max(lastAtMost(this.places.length, (i) => this.places[i], place), 0);
  }

  valueAt(place) {
    const i = this.indexAt(place);
    return this.starts[i] + BigInt(Math.round((place - this.places[i]) * this.width));
  }

  placeOf(value) {
    const i = Math.max(lastAtMost(this.starts.length, (at) => this.starts[at], value), 0);
    return this.places[i] + Number(value - this.starts[i]) / this.width;
  }

  /** For each bin, its first pixel and the one after its last, counted from the scale's start. */
  pixels(scale) {
    return this.places.map((place) => {
      const from = Math.min(Math.round(scale.pixelOf(place) - scale.start), scale.size);
      const to = Math.max(Math.round(scale.pixelOf(place + 1) - scale.start), from + SMALLEST_CELL);
      return [Math.max(from, 0), Math.min(to, scale.size)];
    });
  }
}

class HeatView {
  constructor(map) {
    this.map = map;
    this.zoomsBothWays = true;
    this.showsReads = this.showsWrites = true;
    this.rows = new Bins(map.rows, map.rowShift, 2 ** 32);
    this.columns = new Bins(map.columns.map(({start}) => start), map.columnShift, map.isTimed ? 2 ** 32 : 0);
    this.x = this.columns.scale({mostFolds: 48});
    this.y = this.rows.scale({mostFolds: 24, evenness: 0.3});
    this.allocations = map.allocations
      .map((one) => ({...one, from: BigInt(one.address), to: BigInt(one.address) + BigInt(one.bytes)}))
      .sort((a, b) => compareKeys(a.from, b.from));
    this.peak = 1;
    for (const {cells} of map.columns) {
      for (let i = 0; i < cells.length; i += 3) this.peak = Math.max(this.peak, cells[i + 1] + cells[i + 2]);
    }
  }

  layOut(width) {
    this.x.place(GUTTER, Math.max(width - GUTTER, 1));
    this.y.place(AXIS_HEIGHT, clamp(this.map.rows.length * 24, 120, HEAT_HEIGHT));
    return this.y.end + TRACK_GAP;
  }

  /** Where cells share a pixel, the busiest is seen. */
  image(colour) {
    const {x, y} = this;
    const image = new ImageData(x.size, y.size);
    const pixels = new Uint32Array(image.data.buffer);
    const most = new Float64Array(pixels.length);
    const [cool, warm] = [rampOf(colour, "cool"), rampOf(colour, "warm")];
    const rows = this.rows.pixels(y);
    this.columns.pixels(x).forEach(([left, right], column) => {
      const {cells} = this.map.columns[column];
      for (let i = 0; i < cells.length && left < right; i += 3) {
        const reads = this.showsReads ? cells[i + 1] : 0;
        const writes = this.showsWrites ? cells[i + 2] : 0;
        const count = reads + writes;
        const step = Math.round(Math.log1p(count) / Math.log1p(this.peak) * (RAMP_STEPS - 1));
        const [top, bottom] = rows[cells[i]];
        for (let row = top; row < bottom; ++row) {
          for (let at = row * x.size + left; at < row * x.size + right; ++at) {
            if (count <= most[at]) continue;
            most[at] = count;
            pixels[at] = (writes >= reads ? warm : cool)[step];
          }
        }
      }
    });
    return image;
  }

  timeAt(place) {
    return Number(this.columns.valueAt(place) - this.columns.starts[0]);
  }

  launchTicks() {
    const {x, columns} = this;
    const launchOf = (i) => columns.starts[i] >> LAUNCH_SHIFT;
    const first = columns.indexAt(x.valueAt(x.start));
    return columns.places.flatMap((place, i) => {
      if (i < first || (i > first && launchOf(i) === launchOf(i - 1))) return [];
      return {pixel: Math.max(x.pixelOf(place), x.start), label: `launch ${launchOf(i)}`};
    });
  }

  /** What offsets count from: the allocations in view, or a piece of the axis that has none. */
  regions() {
    const {rows, y} = this;
    return y.visiblePieces().flatMap((piece) => {
      const [from, to] = [rows.valueAt(piece.from), rows.valueAt(piece.to)];
      const inside = this.allocations.filter((one) => one.from < to && one.to > from);
      if (!inside.length) return {base: from, from, to, name: hex(from)};
      return inside.map((one) => ({base: one.from, from: largest([one.from], from),
                                   to: one.to < to ? one.to : to, name: `allocation ${one.number}`}));
    });
  }

  paintAddresses(pen, colour) {
    const {rows, x, y} = this;
    const pixelOf = (address) => y.pixelOf(rows.placeOf(address));
    const taken = [];
    const label = (text, pixel, ink) => {
      if (pixel > y.end - 4 || taken.some((other) => Math.abs(other - pixel) < 14)) return;
      taken.push(pixel);
      write(pen, text, GUTTER - 10, pixel + 5, colour(ink), "right");
      pen.fillStyle = colour("hatch");
      pen.fillRect(GUTTER - 6, Math.round(pixel), 6, 1);
      pen.fillStyle = colour("line");
      pen.fillRect(GUTTER, Math.round(pixel), x.size, 1);
    };
    const regions = this.regions();
    for (const {name, from} of regions) label(name, pixelOf(from), "text");
    for (const {base, from, to} of regions) {
      const bytesPerTick = Number(to - from) * 36 / Math.max(pixelOf(to) - pixelOf(from), 1);
      const step = 1n << BigInt(Math.max(Math.ceil(Math.log2(bytesPerTick)), 2));
      for (let offset = (from - base) / step * step + step; base + offset < to; offset += step) {
        const text = offset / step < 1000n ? bytes(offset, 5) : hex(offset);
        label(`+${text}`, pixelOf(base + offset), "muted");
      }
    }
  }

  paint(pen, colour) {
    const {x, y, map} = this;
    const ticks = map.isTimed ? timeTicks(x, (place) => this.timeAt(place), this.columns.width)
      : this.launchTicks();
    write(pen, map.isTimed ? "Address by time" : "Address by arrival", 0, 13, colour("muted"));
    paintTopAxis(pen, colour, x, ticks, y.end);
    this.paintAddresses(pen, colour);
    for (const [from, to] of x.folds()) paintFold(pen, colour, from, y.start, to - from, y.size);
    for (const [from, to] of y.folds()) paintFold(pen, colour, x.start, from, x.size, to - from);
    paintImage(pen, this.image(colour), x.start, y.start, x.size, y.size);
  }

  tipAt(x, y) {
    const under = (bins, scale, pixel) => bins.pixels(scale)
      .findLastIndex(([from, to]) => pixel - scale.start >= from && pixel - scale.start < to);
    const [index, row] = [under(this.columns, this.x, x), under(this.rows, this.y, y)];
    if (index < 0 || row < 0) return null;
    const {cells, launch, kernel} = this.map.columns[index];
    const at = cells.findIndex((value, i) => i % 3 === 0 && value === row);
    const [reads, writes] = at < 0 ? [0, 0] : cells.slice(at + 1, at + 3);
    const from = this.rows.starts[row];
    const to = from + BigInt(this.rows.width);
    const holders = this.allocations.filter((one) =>
      one.from < to && one.to > from && one.firstLaunch <= launch && launch < one.endLaunch);
    const time = this.timeAt(this.columns.places[index]);
    return {
      title: `${counted(reads, "read")}, ${counted(writes, "write")}`,
      facts: [
        ["addresses", `${hex(from)} to ${hex(to - 1n)}`],
        ...holders.slice(0, 4).map((one) => [
          `allocation ${one.number}`,
          `offset ${grouped(largest([from - one.from], 0n))} of ${grouped(one.bytes)} bytes` +
            (one.phase && `, made in ${one.phase}`)]),
        this.map.isTimed && ["time", moment(time, this.columns.width)],
        ["latest launch", `${launch}, ${this.map.names[kernel]}`],
      ],
    };
  }

  reset() {
    this.x.show(0, 1);
    this.y.show(0, 1);
  }

  rangeText() {
    const places = this.y.visiblePieces().reduce((sum, {from, to}) => sum + to - from, 0);
    return `${bytes(places * this.rows.width)} in view`;
  }
}
