// The mouse on the plan. A press becomes a click or a drag, and the tool says what either asks of Python.

import {pan, toMetres, zoomBy} from "./camera.js";
import {byId} from "./dom.js";
import {ask, changeScreen, parts, screen} from "./link.js";
import {repaint, sketch} from "./paint.js";
import {question} from "./question.js";
import {distance, handleAt, selectedThing, thingAt} from "./things.js";

const canvas = byId("plan");
const DRAG_PX = 4; // A press that moves less is a click.
const SNAP_PX = 10;
let press = null;
let lastCornerPixel = null;
let nextHover = null;
let isHovering = false;

const pixelOf = event => {
  const {left, top} = canvas.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
};
const snapReach = event => event.altKey ? 0 : SNAP_PX / screen.camera.zoom;

export function select(key) {
  if (key) changeScreen({panel: "design"});
  return ask("look", {selection: key ?? null});
}

export function chooseTool(tool) {
  if (tool === screen.tool) return;
  stopDrawing();
  ask("look", tool === "select" ? {probe_m: null} : {probe_m: null, selection: null});
  changeScreen({tool, panel: ["wall", "rays"].includes(tool) ? "design" : screen.panel});
}

// Gives up whatever is half done, and says whether there was anything.
export function stopDrawing() {
  const wasDrawing = Boolean(press?.isDrag || sketch.ruler || parts.corners.length);
  if (parts.corners.length) ask("end_walls");
  press = null;
  lastCornerPixel = null;
  Object.assign(sketch, {drag: null, rectangle: null, ruler: null, cursor: null});
  repaint();
  return wasDrawing;
}

async function measure(point) {
  sketch.ruler = [...(sketch.ruler ?? []), point];
  repaint();
  if (sketch.ruler.length < 2) return;
  const [first, second] = sketch.ruler;
  const isSet = await question({
    title: "How long is that line?",
    words: "In metres, or with a unit, as in 930 cm or 30 ft. Walls that are already drawn are scaled too.",
    value: "",
    button: "Set the scale",
    check: async text => (await ask("set_scale", {first, second, text})).result,
  });
  stopDrawing();
  if (isSet) chooseTool(parts.walls.length ? "select" : "wall");
}

function addCorner(point, pixel, event) {
  const isRepeated = lastCornerPixel && distance(pixel, lastCornerPixel) < DRAG_PX;
  if (isRepeated && (parts.corners.length || event.timeStamp - lastCornerPixel.time < 500)) return ask("end_walls");
  lastCornerPixel = Object.assign(pixel, {time: event.timeStamp});
  return ask("add_corner", {point, reach_m: snapReach(event)});
}

const CLICKS = {
  select: (point, pixel) => select(thingAt(pixel)?.key),
  ap: (point, pixel) => thingAt(pixel)?.kind === "ap" ? select(thingAt(pixel).key) : ask("add_ap", {point}),
  wall: addCorner,
  rack: (point, pixel) => select(thingAt(pixel)?.key),
  area: (point, pixel) => select(thingAt(pixel)?.key),
  rays: point => ask("look", {probe_m: point}),
  scale: measure,
};

// An AP moves at the first touch. Anything else must be selected first, so that panning never moves a wall.
function dragOf(pixel) {
  if (["wall", "scale"].includes(screen.tool)) return {kind: "pan"};
  const selected = selectedThing();
  const handle = selected ? handleAt(selected, pixel) : -1;
  if (handle >= 0) return {kind: "reshape", thing: selected, handle};
  const thing = thingAt(pixel);
  if (thing && (thing.kind === "ap" || thing === selected)) return {kind: "move", thing};
  return {kind: ["rack", "area"].includes(screen.tool) ? "rectangle" : "pan"};
}

// Python says where a click would snap to, and what the map holds there. One such request is out at a time.
async function hover(args) {
  nextHover = args;
  if (isHovering) return;
  isHovering = true;
  while (nextHover) {
    const asked = nextHover;
    nextHover = null;
    const {result} = await ask("hover", asked);
    if (!result) continue;
    byId("reading").textContent = parts.sheet?.needs_scale ? "" : result.words.join("  ·  ");
    if (asked.key && asked.key === sketch.drag?.key && !sketch.drag.isDropped) sketch.drag.point = result.point;
    sketch.cursor = result.point;
    if (asked.key || ["wall", "scale"].includes(screen.tool)) repaint();
  }
  isHovering = false;
}

function showWhatIsUnder(pixel) {
  const drag = dragOf(pixel);
  const hovered = screen.tool === "select" ? thingAt(pixel)?.key : drag.thing?.key;
  const idle = screen.tool !== "select" ? "crosshair" : hovered ? "pointer" : "grab";
  canvas.style.cursor = drag.thing ? "move" : idle;
  if (hovered !== sketch.hovered) repaint();
  sketch.hovered = hovered;
}

canvas.addEventListener("pointerdown", event => {
  canvas.focus(); // A field that was being typed in is sent first, while its thing is still the selection.
  if (!screen.camera) return;
  if (event.button === 2) return stopDrawing();
  const pixel = pixelOf(event);
  const drag = event.button === 0 ? dragOf(pixel) : {kind: "pan"};
  press = {...drag, pixel, lastPixel: pixel, point: toMetres(pixel), button: event.button};
  canvas.setPointerCapture(event.pointerId);
});

canvas.addEventListener("pointermove", event => {
  if (!screen.camera) return;
  const pixel = pixelOf(event);
  const point = toMetres(pixel);
  if (!press) {
    showWhatIsUnder(pixel);
    return hover({point, reach_m: screen.tool === "wall" ? snapReach(event) : 0});
  }
  press.isDrag ||= distance(pixel, press.pixel) >= DRAG_PX;
  if (!press.isDrag) return;
  const {kind, thing, handle} = press;
  if (kind === "pan") pan([pixel[0] - press.lastPixel[0], pixel[1] - press.lastPixel[1]]);
  if (kind === "rectangle") sketch.rectangle = [press.point, point];
  if (kind === "move") sketch.drag = {key: thing.key, step: [point[0] - press.point[0], point[1] - press.point[1]]};
  if (kind === "reshape" && thing.kind === "wall") {
    sketch.drag ??= {key: thing.key, handle, point};
    hover({point, reach_m: snapReach(event), key: thing.key, handle});
  } else if (kind === "reshape") sketch.drag = {key: thing.key, handle, point};
  press.lastPixel = pixel;
  byId("reading").textContent = "";
  repaint();
});

canvas.addEventListener("pointerup", async event => {
  if (!press) return;
  const {kind, thing, handle, isDrag, button, point: start} = press;
  const pixel = pixelOf(event);
  const point = toMetres(pixel);
  const {drag, rectangle} = sketch;
  press = null;
  if (!isDrag) return button === 0 && kind !== "reshape" && CLICKS[screen.tool](point, pixel, event);
  if (drag) drag.isDropped = true;
  performance.mark("dropped");
  if (kind === "move") await ask("move", {key: thing.key, step: [point[0] - start[0], point[1] - start[1]]});
  if (kind === "rectangle") await ask("add_rectangle", {kind: screen.tool, first: start, second: point});
  if (kind === "reshape") {
    await ask("reshape", {key: thing.key, handle, point, reach_m: thing.kind === "wall" ? snapReach(event) : 0});
  }
  if (sketch.drag === drag) sketch.drag = null;
  if (sketch.rectangle === rectangle) sketch.rectangle = null;
  repaint();
});

canvas.addEventListener("pointercancel", stopDrawing);
canvas.addEventListener("contextmenu", event => event.preventDefault());
canvas.addEventListener("wheel", event => {
  event.preventDefault();
  const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30);
  // A pinch on a touchpad arrives as small turns of the wheel with Ctrl held.
  if (screen.camera) zoomBy(Math.exp(-pixels * (event.ctrlKey ? 0.01 : 0.002)), toMetres(pixelOf(event)));
}, {passive: false});
