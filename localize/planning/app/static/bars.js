// The bars around the plan: the layers and saving on top, the tools at the side, and the legend below.

import {showAll, zoomBy} from "./camera.js";
import {byId, element, fillKeys, fillSelect} from "./dom.js";
import {ask, parts, screen, watch} from "./link.js";
import {chooseTool} from "./pointer.js";
import {question} from "./question.js";

const HINTS = {
  select: "Click to select. Drag an AP to move it, or the floor to pan.",
  ap: "Click where an AP should hang.",
  wall: "Click each corner; Escape ends the line. Alt turns snapping off.",
  rack: "Drag from one corner of a rack to the opposite one.",
  area: "Drag a rectangle over a part that matters more.",
  rays: "Click a point to see the paths that reach it.",
  scale: "Click the two ends of a distance that you know.",
};

// On top

export async function save({asksName = false} = {}) {
  byId("plan").focus(); // Sends what is being typed.
  let name = parts.site.output;
  for (;;) {
    if (asksName || !name) {
      const words = "The plan, the APs and any picture are saved beside this file.";
      const value = name || `${parts.site.name}.toml`;
      name = (await question({title: "Save as", words, value, button: "Save"}))?.text;
      if (name === undefined) return;
    }
    const {result: inTheWay} = await ask("save", {name});
    if (!inTheWay?.length) return;
    const words = `Saving would replace ${inTheWay.join(", ")}. A copy would be kept in the folder`
      + ` ${name.replace(/\.toml$/i, "")}.previous. Cancel to choose another name.`;
    if (await question({title: "Replace earlier work?", words, button: "Replace"})) {
      return ask("save", {name, may_replace: true});
    }
    asksName = true;
  }
}

byId("save").onclick = () => save();
byId("save-as").onclick = () => save({asksName: true});
byId("undo").onclick = () => ask("undo");
byId("redo").onclick = () => ask("redo");
byId("report").onclick = () => ask("make_report");
byId("floor").onchange = ({target}) => ask("look", {floor: Number(target.value)});
byId("more-layers").onchange = ({target}) => ask("look", {layer: target.value || parts.layers.main[0][0]});

watch("site view", () => {
  const {name, output, floors, is_unsaved, is_saved, can_undo, can_redo} = parts.site;
  document.title = `${is_unsaved ? "• " : ""}${name} – Rayprint`;
  Object.assign(byId("name"), {textContent: name, title: output});
  byId("saved").textContent = is_unsaved ? "Unsaved" : is_saved ? "Saved" : "";
  byId("undo").disabled = !can_undo;
  byId("redo").disabled = !can_redo;
  byId("floor").hidden = floors.length < 2;
  fillSelect(byId("floor"), floors.map(floor => [floor, `Floor ${floor}`]), parts.view.floor);
});

watch("layers", () => byId("layers").replaceChildren(...parts.layers.main.map(([layer, words]) => {
  return element("button", {value: layer, onclick: () => ask("look", {layer})}, words);
})));

watch("view", () => {
  const isMore = parts.layers.more.some(([layer]) => layer === parts.view.layer);
  for (const button of byId("layers").children) button.ariaPressed = button.value === parts.view.layer;
  fillSelect(byId("more-layers"), [["", "More layers"], ...parts.layers.more], isMore ? parts.view.layer : "");
  byId("more-layers").classList.toggle("chosen", isMore);
});

watch("report", () => {
  const {is_busy, name, html} = parts.report ?? {};
  Object.assign(byId("report"), {disabled: Boolean(is_busy), textContent: is_busy ? "Writing…" : "Report"});
  if (html) element("a", {download: name, href: URL.createObjectURL(new Blob([html], {type: "text/html"}))}).click();
});

// At the side, and over the plan

for (const button of byId("tools").children) button.onclick = () => chooseTool(button.dataset.tool);

watch("screen sheet", () => {
  for (const button of byId("tools").children) button.ariaPressed = button.dataset.tool === screen.tool;
  byId("tools").querySelector("[data-tool=scale]").hidden = !parts.sheet;
  byId("hint").textContent = HINTS[screen.tool];
});

byId("zoom-in").onclick = () => zoomBy(1.4);
byId("zoom-out").onclick = () => zoomBy(1 / 1.4);
byId("zoom-fit").onclick = showAll;

watch("notices", () => byId("notices").replaceChildren(...parts.notices.map(({words, is_error, button}) => {
  const dismiss = () => ask("dismiss", {words});
  const offers = button ? [element("button", {onclick: () => ask(button[1]).then(dismiss)}, button[0])] : [];
  const close = element("button", {className: "icon", title: "Dismiss", ariaLabel: "Dismiss", onclick: dismiss}, "×");
  return element("div", {className: is_error ? "notice error" : "notice"}, element("span", {}, words), ...offers, close);
})));

// Below

function showLegend() {
  const {title, colours, ticks, low, high, has_choice_of_ap} = parts.legend;
  Object.assign(byId("legend-title"), {textContent: title, className: colours ? "" : "alone"});
  byId("layer-ap").hidden = !has_choice_of_ap;
  byId("colour-scale").hidden = !colours;
  if (!colours) return;
  byId("scale-low").value = low;
  byId("scale-high").value = high;
  byId("colour-bar").style.background = `linear-gradient(to right, ${colours.join()})`;
  byId("colour-bar").replaceChildren(...ticks.filter(([, share]) => share > 0.04 && share < 0.96).map(([words, share]) => {
    const tick = element("span", {}, words);
    tick.style.left = `${100 * share}%`;
    return tick;
  }));
}

watch("legend", showLegend);
watch("heat", () => byId("gaps").hidden = !parts.heat?.has_gaps);
watch("materials", () => fillKeys(byId("materials"), parts.materials));

for (const box of [byId("scale-low"), byId("scale-high")]) {
  box.onchange = async () => {
    const {is_done} = await ask("set_colour_scale", {low: byId("scale-low").value, high: byId("scale-high").value});
    if (!is_done) showLegend();
  };
}
byId("scale-fit").onclick = () => ask("set_colour_scale");

for (const select of [byId("layer-ap"), byId("rays-ap")]) {
  select.onchange = () => ask("look", {ap: select.value});
  watch("site view", () => {
    fillSelect(select, [["", "Serving AP"], ...parts.site.ap_colours.map(([name]) => [name, name])], parts.view.ap);
  });
}
