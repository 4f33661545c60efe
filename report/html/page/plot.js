// A canvas that zooms and pans with the pointer and the keyboard, and shows tooltips.

const PLOT_HELP = "Drag to pan, `Shift`-drag to zoom to a box, `Ctrl`-scroll to zoom. Keys: `+` " +
  "`-` zoom, `]` `[` zoom rows, arrows pan, `Shift`-arrows inspect, `0` resets.";
const ZOOM_STEP = 1.6;
const KEY_STEPS = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1]};

/**
 * Shows a view, which has: the Scales `x` and `y`; `layOut(width)`, which places them and gives the
 * height; `paint(pen, colour)`; `tipAt(x, y)`; `reset()`; `rangeText()`; and perhaps `click(x, y)`
 * and `zoomsBothWays`.
 */
class Plot {
  constructor(label) {
    this.canvas = element("canvas", {tabIndex: 0, role: "application", ariaLabel: label});
    this.range = element("output.range");
    this.controls = element(
      "span.group", button("−", () => this.zoom(1 / ZOOM_STEP), "Zoom out"),
      button("+", () => this.zoom(ZOOM_STEP), "Zoom in"), button("Reset", () => this.reset()));
    this.listen();
    new ResizeObserver(() => this.canvas.clientWidth === this.width || this.drawSoon()).observe(this.canvas);
    addEventListener("themechange", () => this.draw());
  }

  show(view) {
    this.view = view;
    this.draw();
  }

  reset() {
    this.view.reset();
    this.draw();
  }

  zoom(factor, at = {}) {
    this.view.x.zoom(factor, at.x);
    if (this.view.zoomsBothWays) this.view.y.zoom(factor, at.y);
    this.drawSoon();
  }

  drawSoon() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.draw();
    });
  }

  draw() {
    const {canvas, view} = this;
    const width = (this.width = canvas.clientWidth);
    if (!width) return;
    const height = view.layOut(width);
    canvas.style.height = `${height}px`;
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    const pen = canvas.getContext("2d");
    const style = getComputedStyle(canvas);
    const colours = {};
    const colour = (name) => (colours[name] ??= style.getPropertyValue(`--${name}`).trim());
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${style.fontFamily}`;
    pen.textRendering = "optimizeSpeed";  // No ligatures.
    pen.textBaseline = "middle";
    view.paint(pen, colour);
    pen.strokeStyle = colour("text");
    if (this.drag?.isBox) {
      const {from, to} = this.drag;
      pen.strokeRect(from.x, from.y, to.x - from.x, to.y - from.y);
    }
    if (this.cursor) pen.strokeRect(this.cursor.x - 3, this.cursor.y - 3, 6, 6);
    this.range.textContent = view.rangeText();
  }

  inspect({x, y}) {
    const {left, top} = this.canvas.getBoundingClientRect();
    const isInside = x >= this.view.x.start && x <= this.view.x.end;
    showTooltip(isInside && this.view.tipAt(x, y), left + x, top + y);
  }

  listen() {
    const {canvas} = this;
    const pointOf = (event) => ({x: event.offsetX, y: event.offsetY});
    canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      this.drag = {from: pointOf(event), to: pointOf(event), isBox: event.shiftKey};
    };
    canvas.onpointermove = (event) =>
      (this.drag ? this.dragTo(pointOf(event)) : this.inspect(pointOf(event)));
    canvas.onpointerup = () => this.drag && this.endDrag();
    canvas.onpointercancel = () => (this.drag = null);
    canvas.onpointerleave = hideTooltip;
    canvas.onblur = () => {
      this.cursor = null;
      hideTooltip();
      this.drawSoon();
    };
    canvas.onkeydown = (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey || !this.press(event)) return;
      event.preventDefault();
      this.drawSoon();
    };
    // A plain turn of the wheel is left to scroll the page. A pinch comes with `ctrlKey`.
    canvas.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      hideTooltip();
      this.zoom(Math.exp(-clamp(event.deltaY, -40, 40) / 100), pointOf(event));
    }, {passive: false});
  }

  dragTo(point) {
    const {drag, view} = this;
    if (!drag.isBox) {
      view.x.pan(drag.to.x - point.x);
      view.y.pan(drag.to.y - point.y);
    }
    drag.to = point;
    drag.hasMoved ||= Math.hypot(point.x - drag.from.x, point.y - drag.from.y) > 3;
    hideTooltip();
    this.drawSoon();
  }

  endDrag() {
    const {from, to, isBox, hasMoved} = this.drag;
    this.drag = null;
    if (!hasMoved) this.view.click?.(to.x, to.y);
    for (const axis of isBox ? ["x", "y"] : []) {
      const scale = this.view[axis];
      const [low, high] = [from[axis], to[axis]]
        .map((pixel) => clamp(pixel, scale.start, scale.end)).sort((a, b) => a - b);
      if (high - low > 6) scale.show(scale.positionAt(low), scale.positionAt(high));
    }
    this.drawSoon();
  }

  /** Whether the key means something. */
  press({key, shiftKey}) {
    const {x, y} = this.view;
    const step = KEY_STEPS[key];
    if (step && shiftKey) {
      const from = this.cursor ?? {x: x.start + x.size / 2, y: this.canvas.clientHeight / 2};
      this.cursor = {x: clamp(from.x + 8 * step[0], x.start, x.end),
                     y: clamp(from.y + 4 * step[1], 0, this.canvas.clientHeight)};
      this.inspect(this.cursor);
      return true;
    }
    hideTooltip();
    if (step) {
      x.pan(step[0] * x.size / 8);
      y.pan(step[1] * y.size / 8);
    } else if (key === "+" || key === "=" || key === "-") {
      this.zoom(key === "-" ? 1 / ZOOM_STEP : ZOOM_STEP, this.cursor ?? {});
    } else if (key === "]" || key === "[") {
      y.zoom(key === "]" ? ZOOM_STEP : 1 / ZOOM_STEP);
    } else if (key === "0") {
      this.view.reset();
    } else {
      return false;
    }
    return true;
  }
}
