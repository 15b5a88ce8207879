// The line to Python. Requests go out, and the parts of the page that have changed come back (see parts.py).

export const parts = {};
// What only the browser needs: the tool, the open panel, and the camera's centre and pixels per metre.
export const screen = {tool: "select", panel: "design", camera: null};

const SETTLE_MS = 250; // The view is stored this long after the last turn of the wheel.
const watchers = [];
const replies = new Map();
let socket;
let lastId = 0;
let storing;

// Calls `show` whenever one of the named parts changes. "screen" names the object above.
export function watch(names, show) {
  watchers.push({names: names.split(" "), show});
}

function announce(changed) {
  for (const {names, show} of watchers) if (names.some(name => changed.includes(name))) show();
}

// Resolves to {is_done, result}. If the request fails, Python puts the reason on the page.
export function ask(request, args = {}) {
  socket.send(JSON.stringify({id: ++lastId, request, arguments: args}));
  return new Promise(resolve => replies.set(lastId, resolve));
}

export const isWaiting = () => replies.size > 0;

export function changeScreen(changes) {
  Object.assign(screen, changes);
  announce(Object.keys(changes).every(name => name === "camera") ? ["camera"] : ["camera", "screen"]);
  clearTimeout(storing);
  storing = setTimeout(() => ask("look", {screen}), SETTLE_MS);
}

export function connect(onStart, onStop) {
  socket = new WebSocket(new URL("socket", location.href.replace(/^http/, "ws")));
  socket.onopen = () => ask("look", JSON.parse(sessionStorage.getItem(location.pathname)) ?? {});
  socket.onclose = onStop;
  socket.onmessage = event => {
    const message = JSON.parse(event.data);
    if (message.parts) {
      const isFirst = !parts.view;
      Object.assign(parts, message.parts);
      if (isFirst) {
        Object.assign(screen, parts.view.screen);
        onStart();
      }
      announce([...Object.keys(message.parts), ...(isFirst ? ["screen", "camera"] : [])]);
    } else {
      replies.get(message.id)(message);
      replies.delete(message.id);
    }
  };
  addEventListener("pagehide", () => {
    socket.onclose = null;
    if (parts.view) sessionStorage.setItem(location.pathname, JSON.stringify({...parts.view, screen}));
  });
}
