// Maps values to pixels, with long gaps folded, and keeps the part that is in view.

/** The last index whose `keyOf` is at most `value`, or -1. */
function lastAtMost(count, keyOf, value) {
  let [low, high] = [0, count];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (keyOf(middle) <= value) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

/** Adds an interval that begins no earlier than those already in `union`. */
function addToUnion(union, from, to) {
  const last = union.at(-1);
  if (last && from <= last[1]) last[1] = Math.max(last[1], to);
  else union.push([from, to]);
}

/** The union of [from, to] pairs, in order. */
function unionOf(intervals) {
  const union = [];
  for (const [from, to] of intervals.sort((a, b) => a[0] - b[0])) addToUnion(union, from, to);
  return union;
}

/** Joins `used` across all gaps but those that are longer than the average piece that is left. */
function piecesOf(used, mostFolds) {
  const gaps = used.slice(1).map(([to], i) => [used[i][1], to]);
  const length = ([from, to]) => to - from;
  gaps.sort((a, b) => length(b) - length(a));
  let left = used.at(-1)[1] - used[0][0];
  let folds = 0;
  gaps.slice(0, mostFolds).forEach((gap, i) => {
    left -= length(gap);
    if (left > 0 && length(gap) > left / (i + 2)) folds = i + 1;
  });
  const edges = [used[0][0], ...gaps.slice(0, folds).flat(), used.at(-1)[1]].sort((a, b) => a - b);
  return Array.from({length: folds + 1}, (_, i) => ({from: edges[2 * i], to: edges[2 * i + 1]}));
}

/** A position runs from 0 to 1 along the whole axis, and `low` and `high` are those in view. */
class Scale {
  /**
   * `used` is a union that is not empty. `finest` is the least extent that may fill the view, and
   * `evenness` the share of the axis that the pieces get equally, so that a small one is seen.
   */
  constructor(used, {mostFolds = 0, finest = 1, evenness = 0} = {}) {
    this.pieces = piecesOf(used, mostFolds);
    const count = this.pieces.length;
    const fold = Math.min(0.016, 0.2 / count);
    const room = 1 - fold * (count - 1);
    const extent = this.pieces.reduce((sum, {from, to}) => sum + to - from, 0);
    let at = 0;
    this.knots = this.pieces.flatMap(({from, to}) => {
      const start = at;
      const end = start + room * ((1 - evenness) * (to - from) / extent + evenness / count);
      at = end + fold;
      return [{value: from, position: start}, {value: to, position: end}];
    });
    this.narrowest = clamp(finest / extent, 1e-13, 1);
    this.place(0, 1);
    this.show(0, 1);
  }

  place(start, size) {
    Object.assign(this, {start, size, end: start + size});
  }

  show(low, high) {
    const width = clamp(high - low, this.narrowest, 1);
    this.low = clamp((low + high - width) / 2, 0, 1 - width);
    this.high = this.low + width;
  }

  /** Keeps `pixel` where it is. */
  zoom(factor, pixel = this.start + this.size / 2) {
    const width = clamp((this.high - this.low) / factor, this.narrowest, 1);
    const low = this.positionAt(pixel) - width * (pixel - this.start) / this.size;
    this.show(low, low + width);
  }

  pan(pixels) {
    const by = pixels / this.size * (this.high - this.low);
    this.show(this.low + by, this.high + by);
  }

  convert(amount, from, to) {
    const found = lastAtMost(this.knots.length, (i) => this.knots[i][from], amount);
    const index = clamp(found, 0, this.knots.length - 2);
    const [a, b] = [this.knots[index], this.knots[index + 1]];
    return a[to] + (b[to] - a[to]) * ((amount - a[from]) / (b[from] - a[from]) || 0);
  }

  positionOf(value) {
    return clamp(this.convert(value, "value", "position"), 0, 1);
  }

  positionAt(pixel) {
    return this.low + (pixel - this.start) / this.size * (this.high - this.low);
  }

  pixelOf(value) {
    return this.start + (this.positionOf(value) - this.low) / (this.high - this.low) * this.size;
  }

  valueAt(pixel) {
    return this.convert(this.positionAt(pixel), "position", "value");
  }

  /** The pieces, cut to the view. */
  visiblePieces() {
    const [first, last] = [this.valueAt(this.start), this.valueAt(this.end)];
    return this.pieces.map(({from, to}) => ({from: Math.max(from, first), to: Math.min(to, last)}))
      .filter(({from, to}) => from < to);
  }

  /** The folds in view, as pairs of pixels. */
  folds() {
    return this.pieces.slice(1)
      .map(({from}, i) => [this.pixelOf(this.pieces[i].to), this.pixelOf(from)])
      .map((ends) => ends.map((pixel) => clamp(pixel, this.start, this.end)))
      .filter(([from, to]) => from < to);
  }
}
