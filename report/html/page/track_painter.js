// Draws the tracks of a timeline, for one frame.

const LEAST_LEVEL = 1e-6;  // Below it is only rounding.

class TrackPainter {
  constructor(pen, colour, scale) {
    Object.assign(this, {pen, colour, scale});
    this.edges = Float64Array.from({length: scale.size + 1}, (_, i) => scale.valueAt(scale.start + i));
    this.ramp = rampOf(colour, "cool");
  }

  /** One colour for each pixel's level. */
  heat(levels, peak, top, height) {
    if (!levels.some((level) => level > LEAST_LEVEL)) return;
    const strip = new ImageData(levels.length, 1);
    const pixels = new Uint32Array(strip.data.buffer);
    for (let i = 0; i < levels.length; ++i) {
      if (levels[i] <= LEAST_LEVEL) continue;
      pixels[i] = this.ramp[Math.round(Math.min(levels[i] / peak, 1) * (RAMP_STEPS - 1))];
    }
    paintImage(this.pen, strip, this.scale.start, top, levels.length, height);
  }

  /** The levels as a curve, filled below. */
  area(levels, peak, top, height) {
    const {pen, scale} = this;
    const curve = new Path2D();
    levels.forEach((level, i) =>
      curve.lineTo(scale.start + i + 0.5, top + height * (1 - Math.min(level / peak, 1))));
    pen.strokeStyle = pen.fillStyle = this.colour("accent");
    pen.lineWidth = 1.25;
    pen.stroke(curve);
    curve.lineTo(scale.end, top + height);
    curve.lineTo(scale.start, top + height);
    pen.globalAlpha = 0.16;
    pen.fill(curve);
    pen.globalAlpha = pen.lineWidth = 1;
  }

  /** `look` has `colourOf(span)`, a name in the theme, and `labelOf(span)`. */
  spans(track, top, laneHeight, look) {
    const {pen, scale, edges} = this;
    const height = laneHeight - (laneHeight > 8 ? 2 : laneHeight > 3 ? 1 : 0);
    const drawnTo = new Float64Array(track.lanes);
    for (const span of track.spans) {
      if (span.begin > edges.at(-1)) break;
      if (span.end < edges[0]) continue;
      const right = Math.min(scale.pixelOf(span.end), scale.end + 4);
      if (right <= drawnTo[span.lane]) continue;
      const left = Math.max(scale.pixelOf(span.begin), scale.start - 4);
      const width = right - left > 3 ? right - left - 1 : Math.max(right - left, 1);
      const y = top + span.lane * laneHeight;
      drawnTo[span.lane] = left + width;
      pen.fillStyle = this.colour(look.colourOf(span));
      if (width < 8 || height < 10) {
        pen.fillRect(left, y, width, height);
        continue;
      }
      pen.beginPath();
      pen.roundRect(left, y, width, height, 3);
      pen.fill();
      if (width < 28) continue;
      const x = Math.max(left, scale.start) + 5;
      write(pen, fitText(pen, look.labelOf(span), right - x - 5), x, y + height / 2 + 0.5,
            this.colour("on-series"));
    }
  }
}
