// Asks for one view at a time, so a slow browser only sees fewer of them.

const REST = 250; // milliseconds between views
const LEAST_ROWS = 32;
const STOPS = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];

const $ = (id) => document.getElementById(id);
const wanted = { low: 0, high: 2 ** 20, channel: 0 };
let view = null;
let isStale = true; // whether the user has asked for something that is not shown yet

// Shade 0 has no reading, and stays clear.
const palette = new Uint32Array(Uint8Array.from({ length: 1024 }, (_, byte) => {
  const [place, part] = [((byte >> 2) / 256) * (STOPS.length - 1), byte & 3];
  const [from, to] = STOPS.slice(Math.floor(place));
  if (byte < 4) return 0;
  return part === 3 ? 255 : from[part] + (to[part] - from[part]) * (place % 1);
}).buffer);

function hertz(value) {
  if (value == null) return "";
  const [scale, unit] = Math.abs(value) >= 1e6 ? [1e6, "MHz"] : [1e3, "kHz"];
  return `${+(value / scale).toFixed(scale > 1e3 ? 5 : 2)} ${unit}`;
}

const span = (samples) => view.rate ? `${+(samples / view.rate).toPrecision(4)} s` : samples.toLocaleString("en");

function brush(canvas) {
  [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight];
  return canvas.getContext("2d");
}

function drawWaterfall() {
  const pen = brush($("waterfall"));
  const { width, height } = pen.canvas;
  const cells = atob(view.cells);
  const pixels = new Uint32Array(cells.length).map((_, at) => palette[cells.charCodeAt(at)]);
  const picture = new OffscreenCanvas(view.columns, view.rows);
  picture.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(pixels.buffer), view.columns), 0, 0);
  const rowHeight = height / Math.max(view.rows, LEAST_ROWS);
  pen.imageSmoothingEnabled = false;
  pen.drawImage(picture, 0, 0, width, view.rows * rowHeight);

  const x = (channel) => ((channel - view.low) / (view.high - view.low)) * width;
  const y = (index) => ((view.end - index) / view.rowLength) * rowHeight;
  for (const event of view.events) {
    const isSignal = isOfSignal(event);
    const [low, high] = isSignal ? event.channels ?? [event.channel, event.channel] : [0, view.channels];
    pen.strokeStyle = isSignal ? "#fff" : "#ffb74d";
    pen.strokeRect(x(low) - 3, y(event.stop) - 2, x(high + 1) - x(low) + 6, y(event.start) - y(event.stop) + 4);
  }
  pen.fillStyle = "#ff5252";
  pen.fillRect(x(view.channel) - 1, 0, x(view.channel + 1) - x(view.channel) + 2, 6);

  const [least, most] = view.range.map((nats) => nats.toFixed(1));
  $("left").textContent = `${view.low}  ${hertz(view.frequencies[0])}`;
  $("right").textContent = `${hertz(view.frequencies[1])}  ${view.high - 1}`;
  $("scale").textContent = `Last ${span(view.rows * view.rowLength)}; purple ${least} to yellow ${most} nats`;
}

function isOfSignal(event) {
  return event.kind === "signal" || event.kind === "onset";
}

function drawTrack() {
  const pen = brush($("track"));
  const { width, height } = pen.canvas;
  const known = view.track.filter((nats) => nats !== null);
  const [least, most] = [Math.min(...known) - 0.1, Math.max(...known) + 0.1];
  const latest = known.length ? `${known.at(-1).toFixed(2)} nats` : "no reading";
  $("reading").textContent = `${hertz(view.frequencies[2])}  ${latest}`;
  if (!known.length) return;
  view.track.forEach((nats, row) => {
    const point = [(row / Math.max(view.track.length - 1, 1)) * width, ((most - nats) / (most - least)) * height];
    if (nats !== null) view.track[row - 1] == null ? pen.moveTo(...point) : pen.lineTo(...point);
  });
  [pen.strokeStyle, pen.fillStyle, pen.font] = ["#5ec962", "#a4abb6", "12px system-ui"];
  pen.stroke();
  pen.fillText(most.toFixed(2), 4, 14);
  pen.fillText(least.toFixed(2), 4, height - 4);
}

function listEvents() {
  const rows = view.events.toReversed().map((event) => {
    const row = document.createElement("tr");
    const measured = "snr" in event ? `SNR ${event.snr.toFixed(1)} dB` : event.trigger ? `${event.trigger} ${event.change > 0 ? "+" : ""}${+event.change.toPrecision(3)}` : "";
    const cause = event.summary ?? measured;
    const start = event.time?.slice(11, 23) ?? span(event.start);
    for (const text of [start, span(event.stop - event.start), event.kind, event.name ?? event.channel, hertz(event.frequency), cause]) {
      row.insertCell().textContent = text;
    }
    row.className = isOfSignal(event) ? "" : "fault";
    row.onpointerdown = () => ask({ channel: event.channel ?? 0 });
    return row;
  });
  $("events").replaceChildren(...rows);
}

function show() {
  $("title").textContent = view.title || "renyiflow monitor";
  const counts = Object.entries(view.counts).map(([kind, count]) => `${count} ${kind}`).join(", ");
  $("status").textContent = view.channels
    ? `${view.position.toLocaleString("en")} samples; ${view.channels} channels; ${counts}`
    : "Waiting for samples…";
  if (!view.rows) return;
  for (const [id, value] of [["low", view.low], ["high", view.high - 1], ["channel", view.channel]]) {
    if ($(id) !== document.activeElement) $(id).value = value;
  }
  drawWaterfall();
  drawTrack();
  listEvents();
}

function ask(changes) {
  Object.assign(wanted, changes);
  isStale = true;
}

function channelAt(pointer) {
  const share = Math.min(Math.max(pointer.offsetX / $("waterfall").clientWidth, 0), 0.9999);
  return view.low + Math.floor(share * (view.high - view.low));
}

$("waterfall").onpointerdown = (down) => {
  down.target.setPointerCapture(down.pointerId);
  const [from, fromX] = [channelAt(down), down.offsetX];
  down.target.onpointerup = (up) => {
    const to = channelAt(up);
    ask(Math.abs(up.offsetX - fromX) < 5 ? { channel: to } : { low: Math.min(from, to), high: Math.max(from, to) + 1 });
  };
};
$("waterfall").onwheel = (wheel) => {
  wheel.preventDefault();
  const [middle, factor] = [channelAt(wheel) + 0.5, wheel.deltaY < 0 ? 0.5 : 2];
  ask({ low: Math.floor(middle - (middle - view.low) * factor), high: Math.ceil(middle + (view.high - middle) * factor) });
};
$("low").oninput = () => ask({ low: Math.trunc($("low").value) });
$("high").oninput = () => ask({ high: Math.trunc($("high").value) + 1 });
$("channel").oninput = () => ask({ channel: Math.trunc($("channel").value) });
$("all").onclick = () => ask({ low: 0, high: 2 ** 20 });
for (const form of document.forms) form.onsubmit = (submit) => submit.preventDefault();

for (;;) {
  if (isStale || !$("pause").checked) {
    isStale = false;
    const query = new URLSearchParams({ ...wanted, width: $("waterfall").clientWidth });
    const fresh = await fetch(`view?${query}`).then((answer) => answer.json()).catch(() => null);
    $("status").className = fresh ? "" : "lost";
    if (fresh) {
      view = fresh;
      show();
    } else {
      $("status").textContent = "The monitor has stopped. This is the last that it showed.";
    }
  }
  await new Promise((wake) => setTimeout(wake, REST));
}
