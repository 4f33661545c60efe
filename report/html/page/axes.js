// What both pictures draw around their data: ticks, labels, folds and colour ramps.

const AXIS_HEIGHT = 28;
const RAMP_STEPS = 64;
const RAMP_STOPS = [0, 1, 2, 3];

/** 1, 2 or 5 times a power of ten, and at least `least` and 1. */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return [1, 2, 5, 10].map((m) => m * power).find((step) => step >= least);
}

/** As much of `text` as fits. */
function fitText(pen, text, width) {
  let length = Math.min(text.length, Math.floor(width / 4));
  const cut = () => (length === text.length ? text : `${text.slice(0, length)}…`);
  while (length > 1 && pen.measureText(cut()).width > width) length = Math.floor(length * 0.93);
  return length > 1 || length === text.length ? cut() : "";
}

function write(pen, text, x, y, colour, align = "left") {
  pen.fillStyle = colour;
  pen.textAlign = align;
  pen.fillText(text, x, y);
}

function clipped(pen, x, y, width, height, paint) {
  pen.save();
  pen.beginPath();
  pen.rect(x, y, width, height);
  pen.clip();
  paint();
  pen.restore();
}

/**
 * Ticks are {pixel, label}. The first of each piece gives the time, and where times would need many
 * digits the others give their distance from it. `timeOf` turns a value into nanoseconds.
 */
function timeTicks(scale, timeOf = (value) => value, nsPerValue = 1) {
  return scale.visiblePieces().flatMap(({from, to}) => {
    const start = timeOf(from);
    const length = (to - from) * nsPerValue;
    const pixels = scale.pixelOf(to) - scale.pixelOf(from);
    const step = roundStep(Math.min(length * 80 / pixels, length / 2.5));
    const first = Math.ceil(start / step - 1e-9) * step + 0;
    const isFar = first >= 100 * step;
    const ticks = [];
    for (let i = 0; first + i * step <= start + length && i < 100; ++i) {
      const time = first + i * step;
      ticks.push({pixel: scale.pixelOf(from + (time - start) / nsPerValue),
                  label: isFar && i > 0 ? `+${duration(i * step)}` : moment(time, step),
                  isBase: i === 0});
    }
    return ticks;
  });
}

/** Labels along the top, and lines down to `bottom`. A tick whose label has no room is left out. */
function paintTopAxis(pen, colour, scale, ticks, bottom) {
  const taken = [];
  for (const {pixel, label} of [...ticks.filter((t) => t.isBase), ...ticks.filter((t) => !t.isBase)]) {
    const right = pixel + pen.measureText(label).width + 12;
    if (right > scale.end + 7 || taken.some(([a, b]) => pixel < b && right > a)) continue;
    taken.push([pixel, right]);
    pen.fillStyle = colour("line");
    pen.fillRect(Math.round(pixel), 6, 1, bottom - 6);
    write(pen, label, pixel + 5, 13, colour("muted"));
  }
}

/** Hatches a rectangle that stands for a folded gap. */
function paintFold(pen, colour, x, y, width, height) {
  clipped(pen, x, y, width, height, () => {
    pen.fillStyle = colour("surface");
    pen.fillRect(x, y, width, height);
    pen.strokeStyle = colour("hatch");
    pen.beginPath();
    for (let at = -height; at < width; at += 6) {
      pen.moveTo(x + at, y + height);
      pen.lineTo(x + at + height, y);
    }
    pen.stroke();
  });
}

/** RAMP_STEPS colours as the pixels of an ImageData, from the theme's stops NAME-0 to NAME-3. */
function rampOf(colour, name) {
  const stops = RAMP_STOPS.map((i) =>
    colour(`${name}-${i}`).match(/\w\w/g).map((pair) => parseInt(pair, 16)));
  const colours = Array.from({length: RAMP_STEPS}, (_, step) => {
    const at = step / (RAMP_STEPS - 1) * (stops.length - 1);
    const low = Math.min(Math.floor(at), stops.length - 2);
    return stops[low].map((part, i) => Math.round(part + (stops[low + 1][i] - part) * (at - low)));
  });
  return new Uint32Array(Uint8Array.from(colours.flatMap((rgb) => [...rgb, 255])).buffer);
}

/** Stretches `image` over a rectangle, without blurring it. */
function paintImage(pen, image, x, y, width, height) {
  const canvas = new OffscreenCanvas(image.width, image.height);
  canvas.getContext("2d", {willReadFrequently: true}).putImageData(image, 0, 0);
  pen.imageSmoothingEnabled = false;
  pen.drawImage(canvas, x, y, width, height);
}

function rampKey(name, label, least, most) {
  const stops = RAMP_STOPS.map((i) => `var(--${name}-${i})`);
  return element("span.key", element("b", label), least,
                 element("i.ramp", {style: {background: `linear-gradient(90deg, ${stops})`}}), most);
}

const foldKey = (label) => element("span.key", element("i.fold"), label);
