// The ways to give the page a table: choosing a file, dropping one, or pasting.

import { byId, report } from "../form.js";

const [chooser, box] = [byId("file"), byId("pasted")];
const pasted = (text) => (text.trim() ? new File([text], "pasted.csv") : null);
const holdsFiles = ({ dataTransfer }) => dataTransfer.types.includes("Files");
const showDropping = (isOver) => document.body.classList.toggle("dropping", isOver);

/** Calls `open` with each File, and with null once the box is emptied. */
export function onTable(open) {
  const take = (file) => {
    // An empty chooser also notices when the same file is chosen again, after an edit.
    chooser.value = box.value = "";
    open(file);
  };
  chooser.onchange = () => chooser.files.length && take(chooser.files[0]);
  box.oninput = () => open(pasted(box.value));
  document.onpaste = ({ target, clipboardData }) => {
    if (target.closest?.("input:not([type=file]), textarea")) return;
    // A spreadsheet's cells come as text, and as a picture too.
    const file = pasted(clipboardData.getData("text/plain")) ?? clipboardData.files[0];
    if (file) take(file);
  };
  document.ondragleave = () => showDropping(false);
  document.ondragover = (event) => {
    if (showDropping(holdsFiles(event))) event.preventDefault();
  };
  document.ondrop = (event) => {
    showDropping(false);
    if (!holdsFiles(event)) return;
    event.preventDefault();
    const [file, another] = event.dataTransfer.files;
    if (another) report({ message: "Drop one file at a time." });
    else take(file);
  };
}
