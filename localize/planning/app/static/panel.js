// The panel beside the plan: the figures, and under them the design, the placement or the scans.

import {paintDelays} from "./delays.js";
import {byId, element, fillBar, fillKeys, fillList, swatch} from "./dom.js";
import {ask, changeScreen, parts, screen, watch} from "./link.js";
import {chooseTool, select} from "./pointer.js";
import {question} from "./question.js";
import {selectedThing} from "./things.js";

const MOST_SCAN_MB = 70; // As base64, this just fits in the largest message that the server takes.

// The figures

watch("figures view site", () => {
  const {mean = "", change = "", rows = [], advice = "", is_final} = parts.figures;
  const floor = parts.site.floors.length > 1 ? `, floor ${parts.view.floor}` : "";
  byId("figures-title").textContent = `Expected error${floor}`;
  byId("figures").classList.toggle("rough", !is_final);
  byId("mean").textContent = mean;
  byId("change").textContent = is_final ? change : "";
  byId("change").className = change.endsWith("worse") ? "worse" : "";
  byId("advice").textContent = advice;
  byId("advice").hidden = !advice;
  byId("figure-rows").replaceChildren(
    ...rows.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]),
  );
});

watch("mapping", () => {
  byId("mapping").textContent = parts.mapping ? `${parts.mapping.words || "Tracing"}…` : "";
  fillBar(byId("mapping-bar"), parts.mapping);
});

for (const tab of byId("panels").children) tab.onclick = () => changeScreen({panel: tab.dataset.panel});

watch("screen", () => {
  for (const tab of byId("panels").children) {
    tab.ariaSelected = tab.dataset.panel === screen.panel;
    byId(`${tab.dataset.panel}-panel`).hidden = tab.dataset.panel !== screen.panel;
  }
});

// The design

watch("screen view areas racks walls aps rays", () => {
  const thing = selectedThing();
  const shown = {wall: "new-walls", rays: "rays"}[screen.tool] ?? (thing ? "selection" : "overview");
  for (const section of byId("design-panel").children) section.hidden = section.id !== shown;
  byId("selection-title").textContent = thing?.title ?? "";
  byId("copy").hidden = !["ap", "rack"].includes(thing?.kind);
  byId("rays-title").textContent = parts.rays?.words ?? "Click a point on the plan";
  byId("delays").hidden = !parts.rays?.delays.length;
  fillKeys(byId("ray-kinds"), parts.rays?.kinds ?? {});
  if (byId("delays").clientWidth) paintDelays(byId("delays"), parts.rays);
});
byId("copy").onclick = () => ask("copy");
byId("remove").onclick = () => ask("remove");

watch("aps site", () => {
  const colours = new Map(parts.site.ap_colours);
  const count = `${parts.aps.length || "No"} AP${parts.aps.length === 1 ? "" : "s"}`;
  byId("ap-list-title").textContent = parts.site.floors.length > 1 ? `${count} on this floor` : count;
  byId("ap-list").replaceChildren(...parts.aps.map(({key, name, detail}) => {
    const cells = [swatch(colours.get(name)), element("b", {}, name), element("span", {}, detail)];
    return element("button", {onclick: () => select(key)}, ...cells);
  }));
});

watch("assumptions", () => {
  byId("assumed").hidden = !parts.assumptions.length;
  byId("assumed").querySelector("summary").textContent = `What was assumed (${parts.assumptions.length})`;
  fillList(byId("assumed").querySelector("ul"), parts.assumptions);
});

// The placement

const placeForm = byId("place-panel");

function showGoal() {
  for (const goal of ["count", "target"]) byId(`goal-${goal}`).hidden = placeForm.elements.goal.value !== goal;
}

showGoal();
placeForm.elements.goal.onchange = showGoal;
placeForm.onsubmit = event => {
  event.preventDefault();
  const {goal, keep, only_areas, all_floors} = placeForm.elements;
  chooseTool("select");
  select(null);
  ask("place", {
    goal: goal.value,
    text: placeForm.elements[goal.value].value,
    keep: keep.checked,
    only_areas: only_areas.checked,
    all_floors: all_floors.checked,
  });
};
byId("mark-areas").onclick = () => chooseTool("area");
byId("cancel-placing").onclick = () => ask("cancel_placing");

watch("placing site", () => {
  const {activity, lines = []} = parts.placing ?? {};
  byId("all-floors").hidden = parts.site.floors.length < 2;
  placeForm.querySelector("fieldset").disabled = Boolean(activity);
  byId("mark-areas").disabled = Boolean(activity);
  byId("place").hidden = Boolean(activity);
  byId("cancel-placing").hidden = !activity;
  byId("placing").hidden = !activity;
  byId("placing").querySelector("p").textContent = activity?.words ? `${activity.words}…` : "";
  fillBar(byId("placing").querySelector(".bar"), activity);
  fillList(byId("placing-lines"), lines);
});

// The scans

byId("load-scans").onclick = () => byId("scan-file").click();
byId("scan-file").onchange = ({target}) => {
  const [file] = target.files;
  if (file?.size > MOST_SCAN_MB * 1e6) {
    const words = `The page takes up to ${MOST_SCAN_MB} MB. The command localize fix takes larger files.`;
    question({title: `${file.name} is too large`, words, button: "OK"});
  } else if (file) {
    const reader = new FileReader();
    reader.onload = () => ask("load_scans", {name: file.name, data: reader.result.split("base64,")[1] ?? ""});
    reader.readAsDataURL(file);
  }
  target.value = ""; // So that the same file can be chosen again.
};
byId("unload-scans").onclick = () => ask("unload_scans");
byId("track").onchange = ({target}) => ask("track_scans", {is_tracked: target.checked});

watch("scans", () => {
  const {name = "", is_tracked, is_busy, lines = [], notes = []} = parts.scans ?? {};
  byId("no-scans").hidden = Boolean(parts.scans);
  byId("some-scans").hidden = !parts.scans;
  byId("scans-name").textContent = name;
  byId("track").checked = is_tracked;
  fillList(byId("scan-lines"), lines.length ? lines : ["Locating…"]);
  byId("scan-lines").classList.toggle("rough", is_busy);
  byId("scan-notes-title").hidden = !notes.length;
  fillList(byId("scan-notes"), notes);
});
