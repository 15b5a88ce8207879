// The geometry of the things on the plan, in pixels: what is under the pointer, and where the handles are.

import {toPixels} from "./camera.js";
import {parts} from "./link.js";

export const AP_RADIUS_PX = 11;
const AIM_PX = 38; // From an AP to the handle that aims its antenna.
const REACH_PX = 7;

export const allThings = () => [...parts.areas, ...parts.racks, ...parts.walls, ...parts.aps];
export const selectedThing = () => allThings().find(thing => thing.key === parts.view.selection);
export const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

export function handlesOf(thing) {
  if (thing.kind !== "ap") return thing.handles.map(toPixels);
  if (thing.azimuth === null) return [];
  const [left, top] = toPixels(thing.at);
  const angle = thing.azimuth * Math.PI / 180;
  return [[left + AIM_PX * Math.cos(angle), top - AIM_PX * Math.sin(angle)]];
}

export const handleAt = (thing, pixel) => handlesOf(thing).findIndex(at => distance(at, pixel) <= REACH_PX + 1);

function distanceToLine([start, end], pixel) {
  const [a, b] = [toPixels(start), toPixels(end)];
  const along = ((pixel[0] - a[0]) * (b[0] - a[0]) + (pixel[1] - a[1]) * (b[1] - a[1])) / (distance(a, b) ** 2 || 1);
  const share = Math.min(Math.max(along, 0), 1);
  return distance([a[0] + share * (b[0] - a[0]), a[1] + share * (b[1] - a[1])], pixel);
}

const sidesOf = outline => outline.map((corner, index) => [corner, outline[(index + 1) % outline.length]]);

function isInside(outline, [left, top]) {
  const crosses = ([a, b]) => a[1] > top !== b[1] > top && left < a[0] + (top - a[1]) / (b[1] - a[1]) * (b[0] - a[0]);
  return sidesOf(outline.map(toPixels)).filter(crosses).length % 2 === 1;
}

// Of things that are equally near, the one that is drawn last: a door, and not the wall that it lies in.
function nearest(things, gapOf, reach) {
  const gaps = things.map(gapOf);
  const least = gaps.reduce((a, b) => Math.min(a, b), Infinity);
  return least <= reach ? things[gaps.findLastIndex(gap => gap < least + 0.5)] : undefined;
}

export function thingAt(pixel) {
  const inside = thing => isInside(thing.outline, pixel);
  const selected = selectedThing();
  const gapToAp = ap => distance(toPixels(ap.at), pixel) - (ap === selected ? 1 : 0);
  return nearest(parts.aps, gapToAp, AP_RADIUS_PX + 2)
    ?? nearest(parts.walls, wall => Math.min(...wall.lines.map(line => distanceToLine(line, pixel))), REACH_PX)
    ?? parts.racks.findLast(inside)
    ?? parts.areas.findLast(inside);
}

// A copy of a thing as a drag would leave it. It is only drawn; Python makes the real change.
export function dragged(thing, {step, handle, point}) {
  if (step) {
    const shift = ([x, y]) => [x + step[0], y + step[1]];
    return {
      ...thing,
      at: thing.at && shift(thing.at),
      lines: thing.lines?.map(line => line.map(shift)),
      outline: thing.outline?.map(shift),
      handles: thing.handles?.map(shift),
    };
  }
  if (thing.kind === "ap") {
    return {...thing, azimuth: Math.atan2(point[1] - thing.at[1], point[0] - thing.at[0]) * 180 / Math.PI};
  }
  if (thing.kind === "wall") {
    const handles = thing.handles.with(handle, point);
    return {...thing, handles, lines: [handles]};
  }
  // A rectangle keeps its opposite corner and the directions of its sides.
  const fixed = thing.handles[(handle + 2) % 4];
  const onSide = corner => {
    const side = [corner[0] - fixed[0], corner[1] - fixed[1]];
    const share = ((point[0] - fixed[0]) * side[0] + (point[1] - fixed[1]) * side[1]) / distance(corner, fixed) ** 2;
    return [fixed[0] + share * side[0], fixed[1] + share * side[1]];
  };
  const outline = [point, onSide(thing.handles[(handle + 1) % 4]), fixed, onSide(thing.handles[(handle + 3) % 4])];
  return {...thing, outline, handles: outline};
}
