// Making and finding elements. Text only ever goes in as text nodes, so no name from a file can become markup.

export const byId = id => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function swatch(colour) {
  const mark = element("i");
  mark.style.background = colour;
  return mark;
}

// A legend of names and their colours.
export function fillKeys(parent, colours) {
  const key = ([name, colour]) => element("span", {className: "key"}, swatch(colour), name.replaceAll("_", " "));
  parent.replaceChildren(...Object.entries(colours).map(key));
}

const sentence = words => words.replace(/^[a-z]+(?= )/, word => word[0].toUpperCase() + word.slice(1));

export function fillList(list, lines) {
  list.replaceChildren(...lines.map(line => element("li", {}, sentence(line))));
}

// The options are left alone unless they differ, since replacing them would close an open list.
export function fillSelect(select, choices, value) {
  if (select.dataset.choices !== JSON.stringify(choices)) {
    select.dataset.choices = JSON.stringify(choices);
    select.replaceChildren(...choices.map(([value, label]) => new Option(label, value)));
  }
  select.value = value;
}

export function fillBar(bar, activity) {
  bar.hidden = !activity;
  bar.firstChild.style.width = `${100 * (activity?.done ?? 0)}%`;
}

// A canvas's context, cleared, that draws in CSS pixels and is sharp on any screen.
export function freshContext(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

// 1, 2 or 5 times a power of ten, and at most `limit`.
export function roundStep(limit) {
  const power = 10 ** Math.floor(Math.log10(limit));
  return power * [5, 2, 1].find(factor => factor * power <= limit * 1.000001);
}
