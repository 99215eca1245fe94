// The list of events, with its sorting and filtering.

import { decibels, duration, hertz, length, moment } from "./units.js";

const MOST_ROWS = 500;
const $ = (id) => document.getElementById(id);
const lengthOf = ({ span }) => span[1] - span[0];
const widthOf = ({ band }) => band && band[1] - band[0];
const fine = (value) => 10 ** Math.floor(Math.log10(value) - 2);

function lengthText(event, status) {
  if (event.kind !== "gap" || event.samples != null) {
    return length(lengthOf(event), status) + (event.kind === "onset" || event.unfinished ? " so far" : "");
  }
  return lengthOf(event) > 1e-3 ? `about ${duration(lengthOf(event))}` : "unknown";
}

function channelText(event, status) {
  if (event.name || event.channel == null) return event.name ?? "all";
  if (event.isFault) return status.inputs > 1 ? `input ${event.channel}` : "input";
  return status.channels > 1 ? `${event.channel}` : "";
}

function details(event) {
  if (event.isFault) return event.samples == null ? "" : `${event.samples.toLocaleString("en")} samples`;
  const unit = { level: " dB", entropy: " nats" }[event.trigger] ?? "";
  const change = event.trigger && `${event.trigger} ${event.change > 0 ? "+" : ""}${+event.change.toPrecision(3)}${unit}`;
  return [event.summary ?? change, event.lasting && "now the baseline", event.clip].filter(Boolean).join("; ");
}

// Each column's heading, what it sorts by, and its text.
const COLUMNS = [
  ["Start", (e) => e.span[0], (e, s) => moment(e.span[0], 1e-4, { ...s, isLive: false })],
  ["Time (UTC)", (e) => e.time, (e) => e.time?.slice(0, 23).replace("T", " ")],
  ["Length", lengthOf, lengthText],
  ["Kind", (e) => e.kind, (e) => (e.kind === "onset" ? "signal" : e.kind)],
  ["Channel", (e) => e.name ?? e.channel, channelText],
  ["Frequency", (e) => e.frequency, (e, s) => e.frequency != null && !e.isFault && hertz(e.frequency, fine(widthOf(e) || 1e5) * 10, s)],
  ["Width", widthOf, (e, s) => e.band && hertz(widthOf(e), fine(widthOf(e) || 1), s)],
  ["Power", (e) => e.power, (e) => decibels(e.power, "dBFS")],
  ["Noise", (e) => e.noise, (e) => decibels(e.noise, "dBFS")],
  ["SNR", (e) => e.snr, (e) => decibels(e.snr, "dB")],
  ["Divergence", (e) => e.divergence, (e) => e.divergence != null && `${e.divergence.toFixed(2)} nats`],
  ["Score", (e) => e.score, (e) => e.score != null && `${e.score.toLocaleString("en")} σ`],
  ["Details", details, details],
];

export class Table {
  #order = null; // a column's number and a sign, once the user has chosen them
  #rows = new Map(); // by event, so that a row keeps its focus as the list changes

  constructor(choose, zoomTo, changed) {
    Object.assign(this, { choose, zoomTo });
    COLUMNS.forEach(([heading], column) => {
      const button = Object.assign(document.createElement("button"), { textContent: heading });
      button.onclick = () => {
        this.#order = [column, this.#order?.[0] === column ? -this.#order[1] : -1];
        changed();
      };
      $("headings").appendChild(document.createElement("th")).append(button);
    });
    $("filters").oninput = changed;
  }

  #texts = (event, status) => (event.texts ??= COLUMNS.map(([, , text]) => text(event, status) || ""));

  /** The events that the filters let through, in or out of view. */
  filter(events, status) {
    const [kind, snr, text] = [$("kind").value, $("snr").value, $("text").value.trim().toLowerCase()];
    return events.filter((event) =>
      (!kind || event.isFault === (kind === "faults"))
      && (snr === "" || event.snr >= +snr)
      && (!text || this.#texts(event, status).join("\n").toLowerCase().includes(text)));
  }

  #sorted(events, status) {
    const [column, sign] = this.#order ?? [0, status.isLive ? -1 : 1];
    [...$("headings").children].forEach((heading, at) => {
      heading.ariaSort = at === column ? (sign > 0 ? "ascending" : "descending") : null;
    });
    // Those that lack the measurement come last, either way round.
    const keyed = events.map((event) => [COLUMNS[column][1](event), event]);
    keyed.sort(([a], [b]) => (a == null) - (b == null) || sign * ((a > b) - (a < b)));
    return keyed.map(([, event]) => event);
  }

  show(events, status, chosen, note) {
    const shown = this.#sorted(events, status).slice(0, MOST_ROWS);
    if (chosen && !shown.includes(chosen)) shown.unshift(chosen);
    const focused = document.activeElement.closest("#events tr")?.dataset.key;
    this.#rows = new Map(shown.map((event) => [event, this.#rows.get(event) ?? this.#row(event, status)]));
    const rows = [...this.#rows.values()];
    if (rows.length !== $("events").rows.length || rows.some((row, at) => row !== $("events").rows[at])) {
      $("events").replaceChildren(...rows);
      rows.find((row) => row.dataset.key === focused)?.focus({ preventScroll: true });
    }
    COLUMNS.forEach((_, at) => {
      const isEmpty = shown.length > 0 && shown.every((event) => !event.texts[at]);
      for (const row of [$("headings"), ...rows]) row.children[at].hidden = isEmpty;
    });
    const current = this.#rows.get(chosen) ?? rows[0];
    for (const [event, row] of this.#rows) [row.ariaSelected, row.tabIndex] = [event === chosen, row === current ? 0 : -1];
    const first = events.length > MOST_ROWS ? `The first ${MOST_ROWS} of ` : "";
    $("listed").textContent = `${first}${events.length.toLocaleString("en")} event${events.length === 1 ? "" : "s"}${note}`;
  }

  reveal(event) {
    const [row, log] = [this.#rows.get(event), $("log")];
    if (row) log.scrollTop += row.getBoundingClientRect().top - log.getBoundingClientRect().top - log.clientHeight / 2;
  }

  #row(event, status) {
    const row = document.createElement("tr");
    for (const text of this.#texts(event, status)) row.insertCell().textContent = text;
    [row.className, row.dataset.key] = [event.isFault ? "fault" : "", event.key];
    row.onfocus = row.onclick = () => this.choose(event);
    row.ondblclick = () => this.zoomTo(event);
    row.onkeydown = (press) => {
      const next = { ArrowDown: row.nextSibling, ArrowUp: row.previousSibling }[press.key];
      if (next) press.preventDefault();
      next?.focus();
      if (press.key === "Enter") this.zoomTo(event);
    };
    return row;
  }
}
