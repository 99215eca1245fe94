// Draws the waterfall with its axes, boxes and colour scale, and the track below it.

import { clockTicks, hertz, moment, ticks } from "./units.js";

const NOTHING = -32768;
const MARGIN = { left: 104, right: 66, top: 20, bottom: 24 };
const NARROW_MARGIN = { left: 78, right: 40, top: 20, bottom: 24 };
const STOPS = [[13, 8, 40], [68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];
const COLOURS = { text: "#a4abb6", signal: "#ffffff", fault: "#ffb74d", chosen: "#ff4fa3" };
const MOST_BOXES = 3000;

const palette = new Uint32Array(Uint8Array.from({ length: 1024 }, (_, byte) => {
  const [place, part] = [((byte >> 2) / 256) * (STOPS.length - 1), byte & 3];
  const [from, to] = STOPS.slice(Math.floor(place));
  return part === 3 ? 255 : from[part] + (to[part] - from[part]) * (place % 1);
}).buffer);

function bitmap(width, height, pixels) {
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(pixels.buffer), width), 0, 0);
  return canvas;
}

const colourScale = bitmap(1, 256, palette.toReversed());

/** Readings for a window, in the server's layout: a column at a time, from the bottom up. */
export class Picture {
  constructor(window, cells, quantity, isByChannel) {
    Object.assign(this, { window, cells, quantity, unit: quantity === "power" ? "dBFS" : "nats" });
    // Sensors have unlike units, so each is coloured by how far it is from its own usual level.
    this.usual = new Int16Array(window.height).map((_, row) => (isByChannel ? this.#median(row) : 0));
    this.scaleUnit = isByChannel ? `Δ ${quantity === "power" ? "dB" : "nats"}` : this.unit;
    this.range = this.#range(isByChannel);
  }

  #median(row) {
    const { width, height } = this.window;
    const known = new Int16Array(width).map((_, x) => this.cells[x * height + row]).filter((v) => v !== NOTHING);
    return known.sort()[known.length >> 1] ?? 0;
  }

  // Wide enough that plain noise looks plain.
  #range(isByChannel) {
    const sample = [];
    let most = -Infinity;
    this.cells.forEach((cell, at) => {
      if (cell === NOTHING) return;
      const value = cell - this.usual[at % this.window.height];
      most = Math.max(most, value);
      if (at % 61 === 0) sample.push(value);
    });
    const ordered = Int32Array.from(sample).sort();
    const isPower = this.quantity === "power";
    const low = Math.max(ordered[Math.floor(ordered.length * (isByChannel ? 0.002 : 0.1))] ?? 0, most - 12000);
    return [low, Math.max(most, low + (isPower ? 3000 : 150))];
  }

  get image() {
    const { width, height } = this.window;
    if (this.drawn) return this.drawn;
    const [low, high] = this.range;
    const pixels = new Uint32Array(width * height);
    this.cells.forEach((cell, at) => {
      const row = at % height;
      const shade = Math.min(Math.max(((cell - this.usual[row] - low) * 255) / (high - low), 0), 255);
      if (cell !== NOTHING) pixels[(height - 1 - row) * width + (at - row) / height] = palette[shade | 0];
    });
    return (this.drawn = bitmap(width, height, pixels));
  }

  at(seconds, place) {
    const { start, stop, low, high, width, height } = this.window;
    const x = Math.floor(((seconds - start) / (stop - start)) * width);
    const y = Math.floor(((place - low) / (high - low)) * height);
    const cell = x >= 0 && x < width && y >= 0 && y < height ? this.cells[x * height + y] : NOTHING;
    return cell === NOTHING ? null : cell / 100;
  }
}

/** A canvas's plotting area, and the mapping between its pixels and a window. */
export class Frame {
  constructor(canvas, window, margin = {}) {
    const { left, right, top, bottom } = { ...(canvas.clientWidth < 600 ? NARROW_MARGIN : MARGIN), ...margin };
    Object.assign(this, { canvas, window, left, top });
    this.width = Math.max(canvas.clientWidth - left - right, 1);
    this.height = Math.max(canvas.clientHeight - top - bottom, 1);
  }

  x(seconds) { return this.left + ((seconds - this.window.start) / (this.window.stop - this.window.start)) * this.width; }
  y(place) { return this.top + ((this.window.high - place) / (this.window.high - this.window.low)) * this.height; }
  seconds(x) { return this.window.start + ((x - this.left) / this.width) * (this.window.stop - this.window.start); }
  place(y) { return this.window.high - ((y - this.top) / this.height) * (this.window.high - this.window.low); }

  /** An event's box, kept near the canvas and large enough to see. */
  box({ span, extent }) {
    const near = (value, most) => Math.min(Math.max(value, -9), most + 9);
    const [left, right] = span.map((each) => near(this.x(each), this.canvas.clientWidth));
    const [bottom, top] = extent.map((each) => near(this.y(each), this.canvas.clientHeight));
    return [left - 2, top - 2, right - left + 4, bottom - top + 4];
  }

  pen() {
    const { canvas } = this;
    [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.fillRect(this.left, this.top, this.width, this.height);
    return Object.assign(pen, { font: "12px system-ui", fillStyle: COLOURS.text, textBaseline: "middle" });
  }

  clip(pen) {
    pen.save();
    pen.beginPath();
    pen.rect(this.left, this.top, this.width, this.height);
    pen.clip();
  }
}

function label(pen, text, x, y, align, room) {
  pen.textAlign = align;
  pen.fillText(text, x, y, room);
}

function drawTimeAxis(pen, frame, status) {
  const { start, stop } = frame.window;
  const origin = status.isLive && status.hasRate ? status.utc : 0;
  const [values, step] = (origin ? clockTicks : ticks)(start + origin, stop + origin, frame.width / 110);
  const bottom = frame.top + frame.height;
  for (const seconds of values.map((each) => each - origin)) {
    pen.fillRect(frame.x(seconds), bottom, 1, 5);
    label(pen, moment(seconds, step, status), frame.x(seconds), bottom + 15, "center");
  }
  const date = origin && `UTC ${new Date((start + origin) * 1000).toISOString().slice(0, 10)}`;
  label(pen, date || (status.hasRate ? "From the start" : "Sample"), frame.left + frame.width, 9, "right");
}

function drawBandAxis(pen, frame, status, names) {
  const { low, high } = frame.window;
  const [values, step] = ticks(low, high, frame.height / (status.isBand ? 45 : 16));
  const rows = step < 1 ? ticks(low - 0.5, high - 0.5, high - low)[0] : values;
  for (const value of status.isBand ? values : rows) {
    const y = frame.y(status.isBand ? value : value + 0.5);
    if (y < frame.top || y > frame.top + frame.height) continue;
    pen.fillRect(frame.left - 5, y, 5, 1);
    const name = (names[value] || `${value}`).replace(/^(.{15}).{2,}$/, "$1…");
    label(pen, status.isBand ? hertz(value, step, status) : name, frame.left - 8, y, "right", frame.left - 8);
  }
  const band = !status.hasRate ? "Cycles a sample" : status.hasTuning ? "Frequency" : "Frequency, tuning unknown";
  label(pen, status.isBand ? band : "Channel", 0, 9, "left");
}

function drawScale(pen, frame, picture) {
  const [x, [low, high]] = [frame.left + frame.width + 6, picture.range.map((each) => each / 100)];
  pen.drawImage(colourScale, x, frame.top, 9, frame.height);
  label(pen, picture.scaleUnit, frame.canvas.clientWidth, frame.top + frame.height + 15, "right");
  for (const value of ticks(low, high, frame.height / 60)[0]) {
    label(pen, `${+value.toFixed(2)}`, x + 12, frame.top + ((high - value) / (high - low)) * frame.height, "left");
  }
}

export function drawWaterfall(frame, { picture, status, names, boxes, chosen }) {
  const pen = frame.pen();
  drawTimeAxis(pen, frame, status);
  drawBandAxis(pen, frame, status, names);
  if (picture) drawScale(pen, frame, picture);
  frame.clip(pen);
  if (picture) {
    // Until the next one comes, the last is drawn where it belongs in the new window.
    const { start, stop, low, high } = picture.window;
    pen.imageSmoothingEnabled = false;
    pen.drawImage(picture.image, frame.x(start), frame.y(high), frame.x(stop) - frame.x(start), frame.y(low) - frame.y(high));
  }
  for (const event of boxes.slice(-MOST_BOXES)) {
    pen.strokeStyle = event.isFault ? COLOURS.fault : COLOURS.signal;
    pen.strokeRect(...frame.box(event));
  }
  if (chosen) {
    Object.assign(pen, { strokeStyle: COLOURS.chosen, lineWidth: 3 }).strokeRect(...frame.box(chosen));
  }
  pen.restore();
}

export function drawTrack(canvas, window, track, title) {
  const known = track ? Array.from(track.cells).filter((cell) => cell !== NOTHING) : [];
  const [low, high] = [Math.min(...known) / 100 - 0.1, Math.max(...known) / 100 + 0.1];
  const frame = new Frame(canvas, { ...window, low, high }, { top: 18, bottom: 6 });
  const pen = frame.pen();
  label(pen, title, frame.left, 8, "left", frame.width);
  if (!known.length) return;
  for (const value of ticks(low, high, 3)[0]) label(pen, `${+value.toFixed(2)}`, frame.left - 8, frame.y(value), "right");
  frame.clip(pen);
  pen.beginPath();
  const { start, stop, width } = track.window;
  track.cells.forEach((cell, at) => {
    const point = [frame.x(start + ((at + 0.5) / width) * (stop - start)), frame.y(cell / 100)];
    if (cell !== NOTHING) at && track.cells[at - 1] !== NOTHING ? pen.lineTo(...point) : pen.moveTo(...point);
  });
  pen.strokeStyle = "#5ec962";
  pen.stroke();
  pen.restore();
}
