// Drawing the plan, from the bottom up: the picture, the map, the things, then rays, fixes and sketches.

import {toPixels} from "./camera.js";
import {byId, freshContext, roundStep} from "./dom.js";
import {parts, screen, watch} from "./link.js";
import {AP_RADIUS_PX, distance, dragged, handlesOf} from "./things.js";

const canvas = byId("plan");
const INK = "#1d2733";
const ACCENT = "#0b62c4";
const AREA = "#6b2fb3";
const FONT = getComputedStyle(document.documentElement).fontFamily;
const MOST_NAMES = 60; // With more APs on the screen, their names would hide the map.
const CLOSE_ZOOM = 14; // Pixels per metre. From further away, bold walls would hide the rooms.
const images = {};
let pen;
let isDue = false;

// What the pointer is doing, as pointer.js sets it.
export const sketch = {drag: null, rectangle: null, ruler: null, cursor: null, hovered: null};

export function repaint() {
  if (isDue) return;
  isDue = true;
  requestAnimationFrame(() => {
    isDue = false;
    paint();
  });
}

// The old picture stays until the new one is ready, so that the map never blinks.
function load(name, address, details) {
  images[`next ${name}`] = address;
  if (!address) {
    delete images[name];
    return repaint();
  }
  const image = new Image();
  image.onload = () => {
    if (images[`next ${name}`] === address) images[name] = {...details, image};
    repaint();
  };
  image.src = address;
}

watch("picture", () => load("picture", parts.picture));
watch("heat", () => load("heat", parts.heat?.image, {...parts.heat, isNew: true}));
watch("camera view sheet areas racks walls aps site corners rays fixes placing", repaint);

function trace(points, isClosed = false) {
  pen.beginPath();
  for (const point of points) pen.lineTo(...toPixels(point));
  if (isClosed) pen.closePath();
}

function stroke(colour, width, dashes = []) {
  pen.strokeStyle = colour;
  pen.lineWidth = width;
  pen.setLineDash(dashes);
  pen.stroke();
}

function fill(colour) {
  pen.fillStyle = colour;
  pen.fill();
}

function circle([left, top], radius) {
  pen.beginPath();
  pen.arc(left, top, radius, 0, 2 * Math.PI);
}

function dot(pixel, radius, inside, rim, rimWidth = 1.5) {
  circle(pixel, radius);
  fill(inside);
  stroke(rim, rimWidth);
}

function label(words, [left, top], colour = INK, align = "center") {
  pen.font = `600 11px ${FONT}`;
  const shown = words.length > 26 ? `${words.slice(0, 25)}…` : words;
  const width = pen.measureText(shown).width + 8;
  const start = align === "center" ? left - width / 2 : left;
  pen.beginPath();
  pen.roundRect(start, top - 8, width, 16, 4);
  fill("#ffffffe0");
  pen.fillStyle = colour;
  pen.textBaseline = "middle";
  pen.fillText(shown, start + 4, top + 0.5);
}

function paintImage(image, [[left, bottom], [right, top]]) {
  const corner = toPixels([left, top]);
  const {zoom} = screen.camera;
  pen.drawImage(image, ...corner, (right - left) * zoom, (top - bottom) * zoom);
}

function paintBackground() {
  if (images.picture && parts.sheet) {
    pen.fillStyle = "white";
    const [[, bottom], [right, top]] = parts.sheet.bounds;
    trace([[0, bottom], [right, bottom], [right, top], [0, top]], true);
    pen.fill();
    pen.globalAlpha = parts.walls.length ? 0.55 : 0.9; // Paler under walls, so that those stand out.
    pen.imageSmoothingQuality = "high";
    paintImage(images.picture.image, parts.sheet.bounds);
  }
  if (images.heat) {
    pen.globalAlpha = parts.placing?.activity ? 0.3 : 1;
    pen.globalCompositeOperation = images.picture ? "multiply" : "source-over";
    pen.imageSmoothingEnabled = images.heat.is_smooth;
    pen.imageSmoothingQuality = "low";
    paintImage(images.heat.image, images.heat.bounds);
    if (images.heat.isNew) performance.mark("map shown", {detail: images.heat.site}); // For the benchmark.
    images.heat.isNew = false;
  }
  pen.globalAlpha = 1;
  pen.globalCompositeOperation = "source-over";
}

const wallWidth = wall => Math.max(wall.thickness * screen.camera.zoom, screen.camera.zoom > CLOSE_ZOOM ? 3.5 : 1.8);

// The lines of a wall, in pixels, with their ends carried on by `extra`, and at a corner to its outer edge.
function strokeWall(wall, corners, colour, extra) {
  pen.beginPath();
  for (const line of wall.lines) {
    const ends = line.map(toPixels);
    ends.forEach((end, index) => {
      const other = ends[1 - index];
      const beyond = (extra + (corners.has(String(line[index])) ? wallWidth(wall) : 0)) / 2 / distance(end, other);
      pen[index ? "lineTo" : "moveTo"](end[0] + (end[0] - other[0]) * beyond, end[1] + (end[1] - other[1]) * beyond);
    });
  }
  stroke(colour, wallWidth(wall) + extra);
}

// The points where two walls end at an angle to each other.
function cornersOf(walls) {
  const angles = new Map();
  const corners = new Set();
  for (const [start, end] of walls.flatMap(wall => wall.lines)) {
    const angle = Math.atan2(end[1] - start[1], end[0] - start[0]);
    for (const point of [String(start), String(end)]) {
      if (Math.abs(Math.sin(angle - (angles.get(point) ?? angle))) > 0.7) corners.add(point);
      angles.set(point, angle);
    }
  }
  return corners;
}

// Each wall has its material's colour inside a dark rim, which shows on any map and any picture.
function paintWalls(walls) {
  const isClose = screen.camera.zoom > CLOSE_ZOOM;
  const corners = isClose ? cornersOf(walls) : new Set();
  if (isClose) for (const wall of walls) strokeWall(wall, corners, "#ffffffa0", 4);
  for (const wall of walls) {
    if (wall.key === parts.view.selection) strokeWall(wall, corners, ACCENT, 9);
    else if (wall.key === sketch.hovered) strokeWall(wall, corners, `${ACCENT}66`, 9);
  }
  for (const wall of walls) strokeWall(wall, corners, INK, isClose ? 1.6 : 0.8);
  for (const wall of walls) strokeWall(wall, corners, parts.materials[wall.material], 0);
}

function paintRack(rack) {
  const isMarked = [parts.view.selection, sketch.hovered].includes(rack.key);
  trace(rack.outline, true);
  fill(parts.materials[rack.material]);
  stroke(isMarked ? ACCENT : INK, isMarked ? 2.5 : 1.2);
}

function paintArea(area) {
  trace(area.outline, true);
  fill(`${AREA}${[parts.view.selection, sketch.hovered].includes(area.key) ? "30" : "14"}`);
  stroke(AREA, 2, [7, 4]);
}

function paintAp(pixel, colour, isMarked) {
  if (isMarked) dot(pixel, AP_RADIUS_PX + 4, "white", ACCENT, 2.5);
  dot(pixel, AP_RADIUS_PX, colour, INK);
  circle(pixel, 1.8);
  fill(INK);
  for (const middle of [0, Math.PI]) {
    pen.beginPath();
    pen.arc(...pixel, 6, middle - 0.8, middle + 0.8);
    stroke(INK, 1.5);
  }
}

function paintAps(aps) {
  const colours = new Map(parts.view.layer === "serving_ap" ? parts.site.ap_colours : []);
  const isOnScreen = ([left, top]) => left > 0 && top > 0 && left < canvas.clientWidth && top < canvas.clientHeight;
  const hasNames = aps.filter(ap => isOnScreen(toPixels(ap.at))).length <= MOST_NAMES;
  const namesAt = new Map(); // Radios that share a spot have their names under each other.
  pen.globalAlpha = parts.placing?.activity ? 0.4 : 1;
  for (const ap of aps) {
    const pixel = toPixels(ap.at);
    for (const aim of handlesOf(ap)) {
      const angle = Math.atan2(aim[1] - pixel[1], aim[0] - pixel[0]);
      pen.beginPath();
      pen.moveTo(...pixel);
      pen.arc(...pixel, distance(aim, pixel), angle - 0.5, angle + 0.5);
      pen.closePath();
      fill(`${ACCENT}40`);
      stroke(ACCENT, 1);
    }
    const isMarked = [parts.view.selection, sketch.hovered].includes(ap.key);
    paintAp(pixel, colours.get(ap.name) ?? "white", isMarked);
    const row = namesAt.get(String(ap.at)) ?? 0;
    namesAt.set(String(ap.at), row + 1);
    if (hasNames || isMarked) label(ap.name, [pixel[0], pixel[1] + AP_RADIUS_PX + 13 + 17 * row]);
  }
  pen.globalAlpha = 1;
}

function paintRays({lines, delays, kinds}) {
  for (let index = lines.length - 1; index >= 0; index--) {
    trace(lines[index]);
    const width = Math.max(3.2 + (delays[index].gain_db - delays[0].gain_db) / 10, 1.1);
    stroke("#ffffffa0", width + 1.6);
    stroke(kinds[delays[index].kind], width);
  }
  if (parts.view.probe_m) dot(toPixels(parts.view.probe_m), 5.5, "white", INK, 2);
}

function paintFixes({points, radii, misses, tracks}) {
  for (const [x, y, radius] of radii) {
    dot(toPixels([x, y]), radius * screen.camera.zoom, `${ACCENT}0c`, `${ACCENT}60`, 1);
  }
  for (const [x, y, trueX, trueY] of misses) {
    trace([[x, y], [trueX, trueY]]);
    stroke(INK, 0.8);
    dot(toPixels([trueX, trueY]), 3, "white", INK, 1);
  }
  for (const track of tracks) {
    trace(track);
    stroke(ACCENT, 2);
  }
  for (const point of points) dot(toPixels(point), points.length > 300 ? 2.5 : 4, ACCENT, "white", 1);
}

function paintPlacing({candidates, layout}) {
  for (const point of candidates) dot(toPixels(point), 2.5, ACCENT, "white", 1);
  for (const point of layout) paintAp(toPixels(point), "#cfe3fb", true);
}

function paintMeasure(start, end, hasLength) {
  trace([start, end]);
  stroke("white", 5);
  stroke(ACCENT, 2.5);
  for (const point of [start, end]) dot(toPixels(point), 4, "white", ACCENT, 2);
  const [left, top] = toPixels([(start[0] + end[0]) / 2, (start[1] + end[1]) / 2]);
  if (hasLength) label(`${distance(start, end).toFixed(2)} m`, [left, top - 14], ACCENT);
}

function paintSketch() {
  const {rectangle, ruler, cursor} = sketch;
  if (rectangle) {
    const [[x0, y0], [x1, y1]] = rectangle;
    trace([[x0, y0], [x1, y0], [x1, y1], [x0, y1]], true);
    fill(`${ACCENT}22`);
    stroke(ACCENT, 2, [7, 4]);
    const size = `${Math.abs(x1 - x0).toFixed(2)} × ${Math.abs(y1 - y0).toFixed(2)} m`;
    label(size, toPixels([(x0 + x1) / 2, (y0 + y1) / 2]), ACCENT);
  }
  if (ruler) paintMeasure(ruler[0], ruler[1] ?? cursor ?? ruler[0], !parts.sheet.needs_scale);
  if (screen.tool === "wall") {
    const last = parts.corners.at(-1);
    if (last) paintMeasure(last, cursor ?? last, Boolean(cursor));
    else if (cursor) dot(toPixels(cursor), 4, "white", ACCENT, 2);
  }
}

function paintScaleBar() {
  const length = roundStep(110 / screen.camera.zoom);
  const right = 14 + length * screen.camera.zoom;
  const top = canvas.clientHeight - 14;
  pen.beginPath();
  for (const corner of [[14, top - 5], [14, top], [right, top], [right, top - 5]]) pen.lineTo(...corner);
  stroke("white", 4);
  stroke(INK, 1.5);
  label(`${Number(length.toPrecision(1))} m`, [(14 + right) / 2, top - 12]);
}

function paint() {
  pen = freshContext(canvas);
  pen.lineJoin = "round";
  const shown = things => things.map(thing => thing.key === sketch.drag?.key ? dragged(thing, sketch.drag) : thing);
  const [areas, racks, walls, aps] = [parts.areas, parts.racks, parts.walls, parts.aps].map(shown);
  paintBackground();
  areas.forEach(paintArea);
  racks.forEach(paintRack);
  paintWalls(walls);
  for (const area of areas) {
    const corners = area.outline.map(toPixels);
    const [left, top] = [0, 1].map(axis => Math.min(...corners.map(corner => corner[axis])));
    label(area.label, [left + 5, top + 13], AREA, "left");
  }
  if (parts.fixes) paintFixes(parts.fixes);
  if (parts.rays) paintRays(parts.rays);
  paintAps(aps);
  if (parts.placing) paintPlacing(parts.placing);
  const selected = [...areas, ...racks, ...walls, ...aps].find(thing => thing.key === parts.view.selection);
  for (const handle of selected ? handlesOf(selected) : []) dot(handle, 5, "white", ACCENT, 2);
  paintSketch();
  if (!parts.sheet?.needs_scale) paintScaleBar();
}
