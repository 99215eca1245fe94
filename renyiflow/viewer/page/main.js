// The page's state, and what changes it. It asks for one picture at a time, so a slow browser only
// sees fewer of them.

import { health } from "./health.js";
import { drawTrack, drawWaterfall, Frame, Picture } from "./plot.js";
import { Table } from "./table.js";
import { hertz, moment } from "./units.js";

const POLL = 300, PATIENCE = 3000; // milliseconds
const FIRST_SPAN = 10; // seconds of a live run
const LEAST_SPAN = 1e-7, MOST_PIXELS = 2048, MOST_BANDS = 8, CLICK = 4;

const $ = (id) => document.getElementById(id);
const rest = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));
const canvas = $("waterfall");

let status = null; // the latest that has axes. A pause holds it
let newest = null; // one that has not yet been taken
let names = [];
let events = new Map(); // by key, so that a signal takes the place of its onset
let nextEvent = 0;
let matching = []; // those that the filters let through
let chosen = null; // an event
let followed = null; // the frequency or channel that was clicked, if no event is chosen
let picture = null, track = null;
let view = null; // start, stop, low and high
let isWhole = true; // whether the view takes in the band that is tuned, or all of a recording
let isStale = true; // whether the picture is not yet that of the view

const table = new Table(choose, zoomTo, list);
const frame = () => new Frame(canvas, view);
const isHeld = () => status.isLive && $("pause").checked;
const isInView = ({ span, extent }) =>
  span[1] >= view.start && span[0] <= view.stop && extent[1] >= view.low && extent[0] <= view.high;

async function ask(path, query = {}, patience = 60_000) {
  const answer = await fetch(`${path}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(patience) });
  if (!answer.ok) throw new Error(await answer.text());
  return answer;
}

/** The frequencies or channels that an event covers. */
function extentOf({ band, channel, channels, isFault }) {
  if (status.isBand || channel == null) return (status.isBand && band) || [-Infinity, Infinity];
  const width = (!isFault && status.inputs && status.channels / status.inputs) || 1; // of an input's bank
  const [low, high] = channels ?? [channel, channel];
  return [low / width, (high + 1) / width];
}

/** The end of the time axis. While no samples come, it goes on, and shows nothing. */
const now = () => status.stop + (status.isLive && status.state === "stalled" ? status.age : 0);

function draw() {
  if (!view) return;
  const boxes = $("boxes").checked ? matching.filter(isInView) : [];
  drawWaterfall(frame(), { picture, status, names, boxes, chosen });
  drawTrack($("track"), view, track, trackTitle());
}

function list() {
  if (!view) return;
  matching = table.filter([...events.values()], status);
  const dropped = nextEvent > status.mostEvents ? `. Only the latest ${status.mostEvents.toLocaleString("en")} lines are kept` : "";
  table.show($("visible").checked ? matching.filter(isInView) : matching, status, chosen, dropped);
  draw();
}

/** The part of the band whose entropy the track shows. */
function trackExtent() {
  const [low, high] = chosen?.extent ?? (followed == null ? [view.low, view.high] : around(followed));
  return [Math.max(low, status.band[0]), Math.min(high, status.band[1])];
}

function around(place) {
  const half = (view.high - view.low) / 128;
  return status.isBand ? [place - half, place + half] : [Math.floor(place), Math.floor(place) + 1];
}

function placeText(place) {
  if (status.isBand) return hertz(place, (view.high - view.low) / 1000, status);
  return names[Math.floor(place)] || `channel ${Math.floor(place)}`;
}

function trackTitle() {
  const [low, high] = trackExtent();
  const isAll = (!chosen && followed == null) || (status.isBand && (!picksBands() || (chosen && !chosen.band)));
  return `Entropy in nats${isAll ? "" : `, of ${placeText((low + high) / 2)}`}`;
}

// A live run has only the monitor's own channels. A recording is cut into bands as needed.
const picksBands = () => status.channels > 1 || status.isRecording;

function choose(event, place = null) {
  if (event === chosen && place === followed) return;
  [chosen, followed, isStale, $("focus").disabled] = [event, place, true, !event];
  list();
}

/** Show a part, as far as there is anything there. A move in time pauses a live run. */
function show(wanted, pauses = true) {
  const fitted = (low, high, [least, most], shortest) => {
    const size = Math.min(Math.max(high - low, shortest), most - least);
    const first = Math.min(Math.max((low + high - size) / 2, least), most - size);
    return [first, first + size];
  };
  const reach = [Math.min(status.start, view.start), Math.max(now(), view.stop)];
  const [start, stop] = fitted(wanted.start, wanted.stop, reach, Math.max(LEAST_SPAN, 16 / status.rate));
  const [low, high] = fitted(wanted.low, wanted.high, status.band, status.isBand ? status.rate / 4096 : 1);
  if (pauses && status.isLive) $("pause").checked = true;
  [view, isStale, isWhole] = [{ start, stop, low, high }, true, false];
  $("visible").checked ? list() : draw();
}

function zoom(inTime, inBand, seconds = (view.start + view.stop) / 2, place = (view.low + view.high) / 2) {
  const [wasWhole, isFollowing] = [isWhole, status.isLive && !isHeld()];
  const about = (middle, factor) => (value) => middle + (value - middle) * factor;
  const [time, band] = [about(isFollowing ? view.stop : seconds, inTime), about(place, inBand)];
  show({ start: time(view.start), stop: time(view.stop), low: band(view.low), high: band(view.high) }, false);
  isWhole = wasWhole && isFollowing && inBand === 1;
}

function pan(from, across, up) {
  const [later, higher] = [across * (from.stop - from.start), up * (from.high - from.low)];
  show({ start: from.start + later, stop: from.stop + later, low: from.low + higher, high: from.high + higher });
}

function zoomTo({ span: [start, stop], extent: [low, high] }) {
  const [time, band] = [Math.max(stop - start, 64 / status.rate) / 2, (high - low) * 2];
  [low, high] = Number.isFinite(band) && status.isBand ? [low - band, high + band] : [view.low, view.high];
  show({ start: start - time, stop: stop + time, low, high });
}

function pick(x, y) {
  const here = frame();
  const hits = ($("boxes").checked ? matching : []).filter(isInView).map((event) => [here.box(event), event])
    .filter(([[left, top, width, height]]) => x >= left - CLICK && x <= left + width + CLICK && y >= top - CLICK && y <= top + height + CLICK);
  const [[, smallest] = []] = hits.sort(([a], [b]) => a[2] * a[3] - b[2] * b[3]);
  const place = here.place(y);
  choose(smallest ?? null, smallest || place < view.low || place >= view.high ? null : place);
  table.reveal(smallest);
}

canvas.onpointerdown = (down) => {
  if (!view) return;
  const [from, { width, height }] = [view, frame()];
  let hasMoved = false;
  canvas.setPointerCapture(down.pointerId);
  const drag = ({ offsetX, offsetY }) => {
    const [across, up] = [down.offsetX - offsetX, down.pointerType === "touch" ? 0 : offsetY - down.offsetY];
    if ((hasMoved ||= Math.hypot(across, up) > CLICK)) pan(from, across / width, up / height);
  };
  canvas.addEventListener("pointermove", drag);
  canvas.onpointerup = () => hasMoved || pick(down.offsetX, down.offsetY);
  canvas.onlostpointercapture = () => canvas.removeEventListener("pointermove", drag);
};
canvas.onpointermove = ({ offsetX, offsetY }) => {
  if (!view) return;
  const [seconds, place] = [frame().seconds(offsetX), frame().place(offsetY)];
  if (seconds < view.start || seconds > view.stop || place < view.low || place >= view.high) return;
  const value = picture?.at(seconds, place);
  const reading = value == null ? "no samples" : `${value.toFixed(picture.quantity === "power" ? 1 : 2)} ${picture.unit}`;
  $("readout").textContent = `${moment(seconds, (view.stop - view.start) / 1000, status)} · ${placeText(place)} · ${reading}`;
};
canvas.onwheel = (wheel) => {
  if (!view) return;
  wheel.preventDefault();
  const factor = 2 ** Math.min(Math.max((wheel.deltaY || wheel.deltaX) / 200, -1), 1);
  zoom(...(wheel.shiftKey ? [1, factor] : [factor, 1]), frame().seconds(wheel.offsetX), frame().place(wheel.offsetY));
};
canvas.ondblclick = () => chosen && zoomTo(chosen);
canvas.onkeydown = (press) => {
  const move = { ArrowLeft: [-0.2, 0], ArrowRight: [0.2, 0], ArrowUp: [0, 0.2], ArrowDown: [0, -0.2] }[press.key];
  const factor = { "+": 0.5, "=": 0.5, "-": 2 }[press.key];
  if (!view || !(move || factor) || press.ctrlKey || press.metaKey) return;
  press.preventDefault();
  move ? pan(view, ...move) : zoom(factor, 1);
};
for (const button of document.querySelectorAll("[data-zoom]")) {
  button.onclick = () => view && zoom(...button.dataset.zoom.split(",").map(Number));
}
$("all").onclick = () => view && show({ start: status.start, stop: now(), low: status.band[0], high: status.band[1] }, false);
$("focus").onclick = () => zoomTo(chosen);
$("quantity").onchange = () => (isStale = true);
$("boxes").onchange = draw;
for (const form of document.forms) form.onsubmit = (submit) => submit.preventDefault();
new ResizeObserver(() => (isStale = true)).observe(canvas);

async function begin(fresh) {
  names = await (await ask("names")).json();
  $("quantity").options[0].disabled = !fresh.hasPower;
  $("quantity").value = fresh.hasPower && fresh.isBand ? "power" : "entropy";
  [$("pausing").hidden, $("pause").checked] = [!fresh.isLive, false];
  [events, nextEvent, chosen, followed, picture, track, isWhole] = [new Map(), 0, null, null, null, null, true];
  view = { start: 0, stop: Math.max(FIRST_SPAN, 1000 / fresh.rate) };
}

async function fetchEvents(total) {
  for (let more = nextEvent < total; more;) {
    const batch = await (await ask("events", { after: nextEvent })).json();
    for (const event of batch.events) events.set(event.key, Object.assign(event, { extent: extentOf(event) }));
    [nextEvent, more] = [batch.next, batch.events.length > 0 && batch.next < total];
    for (const key of events.keys()) if (events.size > status.mostEvents) events.delete(key);
    chosen &&= events.get(chosen.key) ?? chosen;
    list();
  }
}

async function take(fresh) {
  const isNew = fresh.run !== status?.run;
  if (isNew) await begin(fresh);
  if (!isNew && isHeld()) return;
  isStale ||= isNew || fresh.state === "stalled" || fresh.position !== status.position || fresh.state !== status.state;
  status = fresh;
  if (status.isLive) view = { ...view, start: now() - (view.stop - view.start), stop: now() };
  else if (isWhole) view = { ...view, start: status.start, stop: status.stop };
  // A sweep shows all its tunings, as does a recording unless they are far apart. A live run follows a retune.
  const isScattered = status.band[1] - status.band[0] > MOST_BANDS * status.rate;
  const [low, high] = status.isBand && !status.isSweeping && (status.isLive || isScattered) ? status.tunedBand : status.band;
  if (isWhole) view = { ...view, low, high };
  if (isNew) list();
  await fetchEvents(status.events);
}

async function watch() {
  let [latest, heard] = [null, performance.now()];
  for (;; await rest(POLL)) {
    const fresh = await ask("status", {}, PATIENCE).then((answer) => answer.json()).catch(() => null);
    if (fresh) [latest, heard] = [fresh, performance.now()];
    const [words, kind] = health(latest, fresh ? null : (performance.now() - heard) / 1000);
    const isPaused = status && isHeld();
    $("status").textContent = isPaused && kind === "good" ? "Paused. The run goes on." : words;
    $("status").className = isPaused && kind === "good" ? "" : kind;
    $("title").textContent = latest?.title || "renyiflow";
    document.title = `${kind === "bad" ? "⚠ " : ""}${$("title").textContent}`;
    const counts = Object.entries(latest?.counts ?? {}).filter(([, count]) => count);
    $("counts").textContent = counts.map(([kind, count]) => `${kind}: ${count.toLocaleString("en")}`).join(", ");
    newest = fresh?.band ? fresh : null;
  }
}

async function fetchPicture(quantity, [low, high], height) {
  const width = Math.min(Math.round(frame().width), MOST_PIXELS);
  const window = { ...view, low, high, width, height: Math.min(Math.round(height), MOST_PIXELS) };
  const cells = new Int16Array(await (await ask("picture", { ...window, of: quantity })).arrayBuffer());
  return new Picture(window, cells, quantity, !status.isBand && height > 1);
}

async function refresh() {
  for (;; await rest(30)) {
    try {
      const fresh = newest;
      newest = null;
      if (fresh) await take(fresh);
      if (!view || !isStale) continue;
      isStale = false;
      const fetched = await fetchPicture($("quantity").value, [view.low, view.high], frame().height);
      [picture, track] = [fetched, await fetchPicture("entropy", trackExtent(), 1)];
      draw();
    } catch (error) {
      // A server that has gone shows in the status. Anything else must not pass in silence.
      if (!(error instanceof TypeError)) $("readout").textContent = `The picture is out of date: ${error.message}`;
      await rest(POLL);
    }
  }
}

watch();
refresh();
