// The keyboard. While a field has the focus, only Save is taken from it.

import {save} from "./bars.js";
import {showAll, zoomBy} from "./camera.js";
import {byId} from "./dom.js";
import {ask, parts, screen} from "./link.js";
import {chooseTool, select, stopDrawing} from "./pointer.js";

const ARROWS = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1]};

// Each press steps back once: from a line of walls, from the tool, then from the selection.
function escape() {
  if (stopDrawing()) return;
  if (screen.tool !== "select") chooseTool("select");
  else select(null);
}

function changeFloor(step) {
  const floor = parts.site.floors[parts.site.floors.indexOf(parts.view.floor) + step];
  if (floor !== undefined) ask("look", {floor});
}

function commandFor({key, shiftKey}) {
  return {
    z: () => ask(shiftKey ? "redo" : "undo"),
    y: () => ask("redo"),
    d: () => ask("copy"),
    s: () => save({asksName: shiftKey}),
  }[key.toLowerCase()];
}

function actionFor({key, shiftKey, target}) {
  if (target.matches("select") && key !== "Delete" && key !== "Escape") return undefined;
  if (ARROWS[key] && parts.view.selection) {
    return () => ask("move", {step: ARROWS[key].map(sign => sign * (shiftKey ? 1 : 0.1))});
  }
  const tool = [...byId("tools").children].find(button => !button.hidden && button.dataset.key === key.toLowerCase());
  if (tool) return () => chooseTool(tool.dataset.tool);
  if (/^[1-4]$/.test(key)) return () => byId("layers").children[key - 1].click();
  return {
    Escape: escape,
    Enter: target === byId("plan") ? stopDrawing : undefined,
    Delete: () => ask("remove"),
    Backspace: () => ask("remove"),
    PageUp: () => changeFloor(1),
    PageDown: () => changeFloor(-1),
    "+": () => zoomBy(1.4),
    "=": () => zoomBy(1.4),
    "-": () => zoomBy(1 / 1.4),
    f: showAll,
  }[key];
}

// A list that kept the focus would take the next key for a choice of its own.
for (const list of document.querySelectorAll("header select, footer select")) {
  list.addEventListener("change", () => byId("plan").focus());
}

addEventListener("keydown", event => {
  if (!parts.view || document.querySelector("dialog[open]")) return;
  const isCommand = event.ctrlKey || event.metaKey;
  const isTyping = event.target.matches("input:not([type=checkbox])");
  if (isTyping && !(isCommand && event.key.toLowerCase() === "s")) return;
  const action = isCommand ? commandFor(event) : event.altKey ? undefined : actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
});
