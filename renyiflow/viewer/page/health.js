// What the page says of the run. It says that all is well only while it has just heard so.

import { duration } from "./units.js";

const ago = (seconds) => duration(Math.max(Math.round(seconds), 1));

/** The words and the class for a status, or for a server that has been `silent` for so many seconds. */
export function health(status, silent) {
  if (silent != null) {
    const words = `The monitor has not answered for ${ago(silent)}: it has stopped or hung. This is the last that it showed.`;
    return status?.state === "ended" ? ["The run has ended, and its server has stopped.", ""] : [words, "bad"];
  }
  const { state, age, isLive, start, stop, reached } = status;
  if (state === "ended") return [isLive ? "The run has ended." : "The recording has ended.", ""];
  if (state === "waiting") return [`No samples yet, after ${ago(age)}.`, age > 5 ? "bad" : ""];
  if (state === "stalled") return [`No samples for ${ago(age)}: the source or the monitor has stalled.`, "bad"];
  if (isLive && state === "dead") return [`The samples have been constant or invalid for ${ago(status.stillness)}.`, "bad"];
  if (isLive) return ["Live", "good"];
  const share = (reached - start) / (stop - start);
  return [share < 1 ? `Searching the recording: ${Math.floor(100 * share)}%` : "Searching the recording", ""];
}
