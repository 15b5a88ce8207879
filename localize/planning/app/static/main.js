// Starts the page. Each module that is imported here watches the parts that it shows.

import {showAll} from "./camera.js";
import "./bars.js";
import {byId} from "./dom.js";
import "./forms.js";
import "./keys.js";
import {connect, parts, screen} from "./link.js";
import "./paint.js";
import "./panel.js";

function start() {
  if (parts.sheet?.needs_scale) screen.tool = "scale";
  if (!screen.camera) showAll();
  byId("plan").focus();
}

connect(start, () => byId("stopped").showModal());
