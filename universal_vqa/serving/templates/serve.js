const RETRY_MILLISECONDS = 1000;
const $ = (selector) => document.querySelector(selector);
const examples = document.querySelectorAll("#examples button");
const blank = { status: $("#status").textContent, replies: $("#replies").innerHTML };

let picture = null; // its name, the address of its preview, and its field and value in a request
let pending = new AbortController();

/** Whatever was asked before is dropped, with its answers. */
function reset(status = blank.status, state = "") {
  pending.abort();
  pending = new AbortController();
  $("#replies").innerHTML = blank.replies;
  say(status, state);
}

function say(status, state) {
  $("#status").textContent = status;
  $("#status").className = state;
  if (!state) return;
  // On a phone the answers are below the form.
  for (const part of [".answers", "#status"]) $(part).scrollIntoView({ block: "nearest" });
}

function choose(chosen) {
  URL.revokeObjectURL(picture?.preview);
  picture = chosen;
  $("#preview").hidden = $("#remove").hidden = !picture;
  $("#preview").src = picture?.preview ?? "";
  $("#preview").alt = picture?.name ?? ""; // which stands for a format that the browser lacks
  for (const button of examples) button.ariaPressed = button.value === picture?.value;
  reset();
}

function chooseFile(file) {
  const largest = $("#upload").dataset.largest;
  if (file.size <= largest) {
    // A copy, since a file that changes on disk would fail as a stopped server does.
    const value = file.arrayBuffer().then((bytes) => new Blob([bytes]));
    choose({ name: file.name, preview: URL.createObjectURL(file), field: "upload", value });
  } else {
    choose(null);
    say(`${file.name} is larger than ${largest / 1e6} MB. Shrink it.`, "problem");
  }
}

/** Tries until the server answers. */
async function post(body, signal) {
  while (true) {
    try {
      const response = await fetch("ask", { method: "POST", body, signal });
      return { response, text: await response.text() };
    } catch {
      signal.throwIfAborted();
      $("#status").textContent = "The server is not running. Start it, and the answer will come.";
      await new Promise((resume) => setTimeout(resume, RETRY_MILLISECONDS));
    }
  }
}

async function ask(question) {
  reset("Answering…", "busy");
  const body = new FormData(), { signal } = pending;
  body.set("question", question);
  try {
    if (picture) body.set(picture.field, await picture.value);
    const { response, text } = await post(body, signal);
    if (!response.ok) {
      const isExplained = response.headers.get("content-type") === "application/json";
      throw new Error(isExplained ? JSON.parse(text).detail : text);
    }
    $("#replies").innerHTML = text;
    say(question, "asked");
  } catch (error) {
    if (!signal.aborted) say(error.message, "problem");
  }
}

$("form").onsubmit = (event) => {
  event.preventDefault();
  ask($("#question").value);
};
$("#upload").onchange = ({ target }) => {
  if (target.files[0]) chooseFile(target.files[0]);
  target.value = ""; // so that the same file can be chosen again
};
$("#remove").onclick = () => {
  choose(null);
  $("#upload").focus();
};
for (const button of examples) {
  const { title, value, firstChild } = button;
  button.onclick = () => choose({ name: title, preview: firstChild.src, field: "example", value });
}
document.ondragover = (event) => event.preventDefault();
document.ondrop = document.onpaste = (event) => {
  const [file] = (event.dataTransfer ?? event.clipboardData).files;
  if (!file) return;
  event.preventDefault();
  chooseFile(file);
};
