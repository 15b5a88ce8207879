// The chart of one link's paths: each is a stem at its delay, as high as its gain.

import {freshContext, roundStep} from "./dom.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [34, 8, 20, 34]; // Margins, in pixels.

export function paintDelays(canvas, {delays, kinds}) {
  const pen = freshContext(canvas);
  const width = canvas.clientWidth - LEFT - RIGHT;
  const height = canvas.clientHeight - TOP - BOTTOM;
  const latest = Math.max(...delays.map(path => path.delay_ns), 10);
  const high = Math.ceil(delays[0].gain_db / 10) * 10;
  const low = Math.floor((delays.at(-1).gain_db - 2) / 10) * 10;
  const left = delay => LEFT + 4 + (width - 4) * delay / latest;
  const top = gain => TOP + height * (high - gain) / (high - low);

  pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  pen.textBaseline = "middle";
  pen.fillStyle = "#5c6875";
  pen.fillText("Path gain (dB)", 0, 6);
  pen.textAlign = "center";
  pen.fillText("Delay after the first path (ns)", LEFT + width / 2, TOP + height + 27);
  for (let delay = 0; delay <= latest; delay += roundStep(latest / 3)) {
    pen.fillText(delay, left(delay), TOP + height + 11);
  }
  pen.textAlign = "right";
  for (let gain = high; gain >= low; gain -= Math.max(10, roundStep((high - low) / 3))) {
    pen.fillStyle = "#5c6875";
    pen.fillText(gain, LEFT - 5, top(gain));
    pen.fillStyle = "#d9dee4";
    pen.fillRect(LEFT, top(gain), width, 1);
  }
  for (const {delay_ns, gain_db, kind} of delays) {
    pen.fillStyle = kinds[kind];
    pen.fillRect(left(delay_ns) - 0.5, top(gain_db), 1, top(low) - top(gain_db));
    pen.beginPath();
    pen.arc(left(delay_ns), top(gain_db), 2.3, 0, 2 * Math.PI);
    pen.fill();
  }
}
