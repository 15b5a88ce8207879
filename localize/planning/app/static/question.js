// A question that must be answered before work goes on.

import {byId} from "./dom.js";

const dialog = byId("question");
const [title, words, input, problem] = dialog.querySelectorAll("h2, p, input");
const [cancel, confirm] = dialog.querySelectorAll("button");

// Resolves to the answer, or to null if the user cancels. Without a `value` there is nothing to type.
// `check` may resolve to a complaint about the answer, which keeps the question open.
export function question({check = async () => null, ...asked}) {
  title.textContent = asked.title;
  words.textContent = asked.words;
  confirm.textContent = asked.button;
  problem.textContent = "";
  input.hidden = asked.value === undefined;
  input.value = asked.value ?? "";
  dialog.showModal();
  input.select();
  return new Promise(resolve => {
    let answer = null;
    cancel.onclick = () => dialog.close();
    dialog.onclose = () => resolve(answer);
    dialog.querySelector("form").onsubmit = async event => {
      event.preventDefault();
      const complaint = await check(input.value);
      problem.textContent = complaint ?? "";
      if (complaint) return input.select();
      answer = {text: input.value};
      dialog.close();
    };
  });
}
