// Between the plan's metres, with y up, and the canvas's pixels, with y down.

import {byId} from "./dom.js";
import {changeScreen, parts, screen, watch} from "./link.js";

const canvas = byId("plan");
const MARGIN_PX = 26;
const ZOOM_LIMITS = [0.05, 2000]; // Pixels per metre.

export function toPixels([x, y]) {
  const {centre, zoom} = screen.camera;
  return [canvas.clientWidth / 2 + (x - centre[0]) * zoom, canvas.clientHeight / 2 - (y - centre[1]) * zoom];
}

export function toMetres([left, top]) {
  const {centre, zoom} = screen.camera;
  return [centre[0] + (left - canvas.clientWidth / 2) / zoom, centre[1] - (top - canvas.clientHeight / 2) / zoom];
}

const moveCamera = changes => changeScreen({camera: {...screen.camera, isFitted: false, ...changes}});

export function showAll() {
  const [[left, bottom], [right, top]] = parts.sheet?.bounds ?? parts.bounds ?? [[0, 0], [30, 20]];
  const zoom = Math.min(
    (canvas.clientWidth - 2 * MARGIN_PX) / Math.max(right - left, 1),
    (canvas.clientHeight - 2 * MARGIN_PX) / Math.max(top - bottom, 1),
  );
  const centre = [(left + right) / 2, (bottom + top) / 2];
  moveCamera({centre, zoom, isFitted: true, sheetWidth: parts.sheet?.bounds[1][0] ?? null});
}

export function pan([right, down]) {
  const {centre, zoom} = screen.camera;
  moveCamera({centre: [centre[0] - right / zoom, centre[1] + down / zoom]});
}

// The point `fixed`, in metres, stays where it is on the screen.
export function zoomBy(factor, fixed = screen.camera.centre) {
  const {centre, zoom} = screen.camera;
  const next = Math.min(Math.max(zoom * factor, ZOOM_LIMITS[0]), ZOOM_LIMITS[1]);
  moveCamera({zoom: next, centre: centre.map((value, axis) => fixed[axis] + (value - fixed[axis]) * zoom / next)});
}

// When the picture gets another scale, the camera follows it, so that nothing moves on the screen.
watch("sheet", () => {
  const {centre, zoom, sheetWidth, isFitted} = screen.camera;
  const width = parts.sheet?.bounds[1][0];
  if (!width || !sheetWidth || width === sheetWidth) return;
  const factor = width / sheetWidth;
  moveCamera({centre: centre.map(value => value * factor), zoom: zoom / factor, sheetWidth: width, isFitted});
});
watch("picture", () => screen.camera.isFitted && showAll());
new ResizeObserver(() => screen.camera && (screen.camera.isFitted ? showAll() : moveCamera({}))).observe(canvas);
