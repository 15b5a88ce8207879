// The panel's forms. Python lists their fields, and reads what is typed in them.

import {byId, element, fillSelect} from "./dom.js";
import {ask, parts, watch} from "./link.js";

function newField(form, {name, label, unit, choices, is_wide}) {
  const box = element(choices ? "select" : "input", {name, autocomplete: "off", spellcheck: false});
  box.oninput = () => box.dataset.typed = "yes";
  box.onchange = async () => {
    const text = box.value;
    await ask("set_field", {form, name, text});
    if (box.value === text) delete box.dataset.typed;
    showForm(form); // A value that was refused gives way to the one that holds.
  };
  box.onblur = () => delete box.dataset.typed;
  box.onkeydown = event => {
    if (event.key === "Escape") box.value = box.dataset.value;
    if (event.key === "Escape" || (event.key === "Enter" && !choices)) byId("plan").focus();
    if (event.key === "Escape") event.stopPropagation();
  };
  const shown = unit ? element("span", {className: "with-unit"}, box, element("i", {}, unit)) : box;
  return element("label", {className: is_wide ? "wide" : ""}, label, shown);
}

// The boxes are kept for as long as the fields are the same, so that typing is never interrupted.
function showForm(form) {
  const parent = byId(`${form}-form`);
  const fields = parts.forms[form];
  const names = fields.map(field => field.name).join();
  if (parent.dataset.names !== names) {
    parent.dataset.names = names;
    parent.replaceChildren(...fields.map(field => newField(form, field)));
  }
  parent.querySelectorAll("input, select").forEach((box, index) => {
    const {value, choices} = fields[index];
    box.dataset.value = value;
    if (box.dataset.typed) return;
    if (choices) fillSelect(box, choices, value);
    else if (box.value !== value) box.value = value;
  });
}

watch("forms", () => Object.keys(parts.forms).forEach(showForm));
