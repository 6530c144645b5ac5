// Text to copy: its buttons, and quoting for a shell.

import { byId } from "./form.js";

export const quoted = (text) =>
  /^[\w.,:/-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;

async function copy(source) {
  getSelection().selectAllChildren(source);
  // The clipboard's API is missing from pages served over plain HTTP.
  if (!navigator.clipboard) return document.execCommand("copy");
  return navigator.clipboard.writeText(source.textContent).then(
    () => true,
    () => false,
  );
}

for (const button of document.querySelectorAll("[data-copies]")) {
  const usualText = button.textContent;
  let timer;
  button.onclick = async () => {
    const isCopied = await copy(byId(button.dataset.copies));
    button.textContent = isCopied ? "Copied" : "Not copied. Copy the selected text.";
    clearTimeout(timer);
    timer = setTimeout(() => (button.textContent = usualText), isCopied ? 1500 : 5000);
  };
}
