// One process's timeline, as a view for a Plot: its host's tracks, and below them the SMs of a GPU.

const GUTTER = 132;
const LANE_HEIGHT = 20;
const TRACK_GAP = 6;
const CURVE_HEIGHT = 52;
const MOST_HOST_TRACKS = 24;  // Of each layer.
const MOST_HOST_LANES = 8;    // Beyond these a track's lanes get thinner.
const THINNEST_WARP = 1.5;
const KERNEL_COLOURS = 5;

class TimelineView {
  /** `timeline` is null for a process that has only host events. */
  constructor(host, process, timeline) {
    this.names = host.names;
    this.sets = spanSetsOf(host, timeline);
    this.kernelColours = new Map();
    this.tracks = [];
    this.tracksLeftOut = 0;
    this.addHostTracks(host, process);
    const {warps, launches} = this.sets;
    this.sms = [];
    if (warps?.extent) {
      const hasGpuWork = this.tracks.some(({layer}) => layer === "gpuWork");
      if (!hasGpuWork) this.addTrack(launches.track(0), "launches", "Kernels", this.launchLook());
      this.sms = Array.from({length: largest(warps.rows()) + 1}, (_, sm) => warps.track(sm));
      this.warpLanes = largest(this.sms.map((sm) => sm.lanes));
      this.warpPeak = Math.ceil(largest(this.sms.map((sm) => sm.binned.peak), this.warpLanes));
      for (const span of launches.spans) this.kernelColour(span.name);
    }
    this.y = new Scale([[0, Math.max(this.sms.length, 1)]]);
    this.fold(this.sms.length > 0);
  }

  addTrack(track, layer, label, look) {
    this.tracks.push(Object.assign(track, {layer, label, look}));
  }

  addHostTracks(host, process) {
    for (const layer of ["phases", "calls", "gpuWork"]) {
      const own = host[layer].tracks.filter((track) => isSameProcess(track, process));
      this.tracksLeftOut += Math.max(own.length - MOST_HOST_TRACKS, 0);
      for (const {row, unit, stream} of own.slice(0, MOST_HOST_TRACKS)) {
        const thread = own.length > 1 ? `, ${unit}` : "";
        const label = {phases: `Phases${thread}`, calls: `Host calls${thread}`,
                       gpuWork: `GPU ${unit}, stream ${stream}`}[layer];
        this.addTrack(this.sets[layer].track(row), layer, label, this.hostLook(layer));
      }
    }
  }

  /** Whether to fold the stretches in which the GPU does nothing that was recorded. */
  fold(isFolded) {
    const {phases, calls, gpuWork, warps} = this.sets;
    const ends = [phases, calls, gpuWork, warps].flatMap((set) => set?.extent ?? []);
    const [first, last] = ends.length ? [Math.min(...ends), Math.max(...ends)] : [0, 0];
    const busy = isFolded ? [gpuWork, warps].flatMap((set) => set?.busyTimes() ?? []) : [];
    const used = busy.length ? [[first, first], [last, last + 1], ...busy] : [[first, last + 1]];
    this.isFolded = isFolded;
    this.x = new Scale(unionOf(used), {mostFolds: 48, finest: 20});
  }

  kernelColour(name) {
    const {kernelColours} = this;
    if (!kernelColours.has(name)) kernelColours.set(name, `series-${kernelColours.size % KERNEL_COLOURS}`);
    return kernelColours.get(name);
  }

  hostLook(layer) {
    const colours = {copy: "transfer", fill: "transfer", graph_launch: "series-0", phase: "phase"};
    const factsOf = (span) => span.details.slice(0, 3).map((name) => this.names[name]);
    return {
      colourOf: (span) => {
        const [kind] = factsOf(span);
        return kind === "launch" ? this.kernelColour(span.name) : colours[kind] ?? "neutral";
      },
      labelOf: (span) => span.name,
      factsOf: (span) => {
        const [kind, phase, shape] = factsOf(span);
        const size = span.details[3] > 0 && bytes(span.details[3]);
        const where = layer === "gpuWork" ? "on the GPU" : "on the host";
        return [["what", `${kind.replace("_", " ")}, ${where}`], ["phase", phase],
                ["from", this.names[span.details[4]]],
                kind === "launch" && ["launch", String(span.launch)],
                [kind === "launch" ? "shape" : "where", shape],
                [kind === "launch" ? "shared memory" : "size", size]];
      },
    };
  }

  launchLook() {
    return {colourOf: (span) => this.kernelColour(span.name), labelOf: (span) => span.name,
            factsOf: (span) => [["launch", String(span.launch)], ["warps", grouped(span.details[0])]]};
  }

  warpLook() {
    const block = (span) => span.details.slice(0, 3).join(",");
    return {
      colourOf: (span) => this.kernelColour(span.name),
      labelOf: (span) => `block ${block(span)} warp ${span.details[3]}`,
      factsOf: (span) => [["launch", String(span.launch)], ["block", block(span)],
                          ["warp", String(span.details[3])], ["SM", String(span.row)]],
    };
  }

  layOut(width) {
    this.x.place(GUTTER, Math.max(width - GUTTER, 1));
    let top = AXIS_HEIGHT;
    for (const track of this.tracks) {
      const height = Math.min(track.lanes, MOST_HOST_LANES) * LANE_HEIGHT;
      Object.assign(track, {top, height, laneHeight: height / track.lanes});
      top += height + TRACK_GAP;
    }
    if (!this.sms.length) return top;
    this.curveTop = top + TRACK_GAP;
    const count = this.sms.length;
    const rowHeight = clamp(Math.floor(420 / count), 1, Math.max(this.warpLanes * 8, 32));
    this.y.place(this.curveTop + CURVE_HEIGHT + 2 * TRACK_GAP, count * rowHeight);
    return this.y.end + TRACK_GAP;
  }

  rowHeight() {
    return this.y.size / (this.y.high - this.y.low) / this.sms.length;
  }

  /** With room for a gap between two SMs. */
  warpHeight() {
    return (this.rowHeight() - 3) / this.warpLanes;
  }

  paint(pen, colour) {
    const {x} = this;
    const bottom = this.layOut(x.end) - TRACK_GAP;
    const painter = new TrackPainter(pen, colour, x);
    paintTopAxis(pen, colour, x, timeTicks(x), bottom);
    for (const [from, to] of x.folds()) {
      paintFold(pen, colour, from, AXIS_HEIGHT - 4, to - from, bottom - AXIS_HEIGHT + 4);
    }
    write(pen, "Time", 0, 13, colour("muted"));
    for (const track of this.tracks) {
      write(pen, fitText(pen, track.label, GUTTER - 8), 0, track.top + LANE_HEIGHT / 2, colour("text"));
      clipped(pen, x.start, track.top, x.size, track.height, () => {
        painter.heat(track.binnedLevels(painter.edges), Math.max(track.binned.peak, 1), track.top,
                     track.height - 2);
        painter.spans(track, track.top, track.laneHeight, track.look);
      });
    }
    if (this.sms.length) this.paintSms(pen, colour, painter);
  }

  paintSms(pen, colour, painter) {
    const {x, y} = this;
    const levels = this.sms.map((sm) => sm.levels(painter.edges));
    const total = new Float64Array(x.size);
    for (const row of levels) {
      for (let i = 0; i < total.length; ++i) total[i] += row[i];
    }
    const peak = Math.max(Math.ceil(largest(total) - 1e-6), 1);
    painter.area(total, peak, this.curveTop, CURVE_HEIGHT);
    write(pen, "Warps running", 0, this.curveTop + CURVE_HEIGHT / 2, colour("text"));
    write(pen, grouped(peak), GUTTER - 8, this.curveTop + 3, colour("muted"), "right");
    write(pen, "0", GUTTER - 8, this.curveTop + CURVE_HEIGHT - 2, colour("muted"), "right");

    const height = this.rowHeight();
    const labelStep = 2 ** Math.max(Math.ceil(Math.log2(22 / height)), 0);
    const look = this.warpLook();
    const snap = (pixel) => Math.round(pixel * devicePixelRatio) / devicePixelRatio;
    this.sms.forEach((sm, number) => {
      const [top, next] = [snap(y.pixelOf(number)), snap(y.pixelOf(number + 1))];
      if (next <= y.start || top >= y.end) return;
      if (number % labelStep === 0) {
        const middle = (Math.max(top, y.start) + Math.min(next, y.end)) / 2;
        write(pen, `SM ${number}`, GUTTER - 8, middle, colour("muted"), "right");
      }
      clipped(pen, x.start, y.start, x.size, y.size, () => {
        if (this.warpHeight() < THINNEST_WARP) {
          painter.heat(levels[number], this.warpPeak, top, next - top - (height > 6 ? 1 : 0));
          return;
        }
        painter.heat(sm.binnedLevels(painter.edges), this.warpPeak, top, height - 3);
        painter.spans(sm, top, this.warpHeight(), look);
        pen.fillStyle = colour("line");
        pen.fillRect(x.start, next - 2, x.size, 1);
      });
    });
  }

  smAt(y) {
    return this.sms.length && y >= this.y.start && y < this.y.end ? Math.floor(this.y.valueAt(y)) : -1;
  }

  tipAt(x, y) {
    const edges = [this.x.valueAt(x - 1), this.x.valueAt(x + 1)];
    const time = ["time", moment(this.x.valueAt(x), Math.max(edges[1] - edges[0], 1))];
    const average = (level) => numberText(level.toFixed(1));
    const spanTip = (span, look) => span && {
      title: span.name,
      facts: [...look.factsOf(span), ["begins", moment(span.begin, 1)],
              ["lasts", duration(span.end - span.begin, 12)]],
    };
    const track = this.tracks.find(({top, height}) => y >= top && y < top + height);
    if (track) {
      const [level] = track.binnedLevels(edges);
      return spanTip(track.spanAt(Math.floor((y - track.top) / track.laneHeight), ...edges), track.look) ??
        (level > 0 && {title: `${track.label} (binned)`, facts: [time, ["busy", percent(level)]]});
    }
    const number = this.smAt(y);
    if (number >= 0) {
      const sm = this.sms[number];
      const lane = Math.floor((y - this.y.pixelOf(number)) / this.warpHeight());
      const warp = this.warpHeight() >= THINNEST_WARP ? sm.spanAt(lane, ...edges) : null;
      return spanTip(warp, this.warpLook()) ??
        {title: `SM ${number}`, facts: [time, ["warps running", average(sm.levels(edges)[0])]]};
    }
    const total = this.sms.reduce((sum, sm) => sum + sm.levels(edges)[0], 0);
    return y >= this.curveTop && {title: "All SMs", facts: [time, ["warps running", average(total)]]};
  }

  /** Goes from all SMs to the warps of this one and its neighbours, or back. */
  toggleWarps(number) {
    const count = this.sms.length;
    const rows = Math.max(Math.floor(this.y.size / (this.warpLanes * 3 + 3)), 1);
    const first = number - Math.floor((rows - 1) / 2);
    if (this.y.high - this.y.low < 1) this.y.show(0, 1);
    else this.y.show(first / count, (first + rows) / count);
  }

  click(x, y) {
    if (this.smAt(y) >= 0) this.toggleWarps(this.smAt(y));
  }

  reset() {
    this.x.show(0, 1);
    this.y.show(0, 1);
  }

  rangeText() {
    const [from, to] = [this.x.valueAt(this.x.start), this.x.valueAt(this.x.end)];
    return `${duration(to - from)} in view`;
  }
}
