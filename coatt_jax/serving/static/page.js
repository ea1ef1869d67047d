// The photo lives here and goes with each question, so a cut connection or a restart loses nothing.

const [picker, drop, preview, photoProblem, form, question, questionProblem, status, answers] =
  "file drop preview photo-problem asking question question-problem status answers"
    .split(" ")
    .map((id) => document.getElementById(id));

// A photo is { name, file } or { name, example }.
let shown = null;
let arriving = null; // The one chosen last, until the server has read it.
let unsent = null; // One that could not reach the server. Asking sends it again.
// The question asked last, as { text, sent }. A reply to any other is thrown away.
let asked = null;

class Refusal extends Error {}

/** The server's HTML, in which it has escaped all text. */
async function post(route, photo, fields = {}) {
  const body = new FormData();
  body.set(...(photo.file ? ["image", photo.file] : ["example", photo.example]));
  for (const field of Object.entries(fields)) body.set(...field);
  const reply = await fetch(route, { method: "POST", body });
  if (reply.ok) return reply.text();
  if (reply.status < 500) throw new Refusal((await reply.json()).error);
  throw new Error(reply.statusText);
}

function explain(error) {
  if (error instanceof Refusal) return error.message;
  return "The server did not answer. Your photo and question are kept: press Ask to try again.";
}

/** A copy in memory, which outlasts a file that is moved or edited. */
async function copyOf(file) {
  if (file.size > Number(picker.dataset.maxBytes)) throw new Refusal(picker.dataset.tooLarge);
  const content = await file.arrayBuffer().catch(() => {
    throw new Refusal("It cannot be read as a file.");
  });
  return new Blob([content]);
}

/** The photo on show, and its answer, give way only once the server has read the new one. */
async function choose(photo) {
  [arriving, unsent] = [photo, null];
  photoProblem.textContent = "";
  drop.ariaBusy = "true";
  let html, failure;
  try {
    photo.file &&= await copyOf(photo.file);
    html = await post("page/preview", photo);
  } catch (error) {
    failure = error;
  }
  if (arriving !== photo) return;
  arriving = null;
  drop.ariaBusy = "false";
  const waiting = asked && !asked.sent;
  if (failure) {
    unsent = failure instanceof Refusal ? null : photo;
    if (waiting) settle();
    tellOfPhoto(`${photo.name} was not used. ${explain(failure).replace(/^The image/, "It")}`);
  } else {
    shown = photo;
    preview.innerHTML = html;
    if (waiting) return send(asked);
    settle();
    status.textContent = `${photo.name} is ready.`;
  }
}

function tellOfPhoto(problem) {
  photoProblem.textContent = problem;
  photoProblem.scrollIntoView({ block: "nearest" });
}

/** A question waits for a photo that is on its way. */
function ask() {
  settle();
  asked = { text: question.value, sent: false };
  answers.ariaBusy = "true";
  status.textContent = "Answering…";
  if (unsent) choose(unsent);
  if (!arriving) send(asked);
}

async function send(request) {
  request.sent = true;
  let html, problem;
  try {
    if (!shown) throw new Refusal("Choose a photo first.");
    html = await post("page/answer", shown, { question: request.text });
  } catch (error) {
    problem = explain(error);
  }
  if (asked !== request) return;
  settle(html, problem);
  (answers.querySelector(".verdict") ?? questionProblem).scrollIntoView({ block: "nearest" });
}

/** Ends the question in hand, with an answer, a problem or nothing. */
function settle(html = "", problem = "") {
  asked = null;
  answers.ariaBusy = "false";
  answers.innerHTML = html;
  questionProblem.textContent = problem;
  status.textContent = answers.querySelector(".verdict")?.innerText ?? "";
}

function chooseFirst([file]) {
  if (file) choose({ name: file.name, file });
}

picker.addEventListener("change", () => {
  chooseFirst(picker.files);
  picker.value = ""; // So that the same file can be chosen again.
});

document.addEventListener("paste", (event) => {
  // Text copied from a spreadsheet comes with a picture of itself.
  const { files, types } = event.clipboardData;
  if (!files.length || (event.target === question && types.includes("text/plain"))) return;
  event.preventDefault();
  chooseFirst(files);
});

// Anywhere on the page, or else the browser would leave the page to open the file.
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  const { files } = event.dataTransfer;
  if (!files.length && event.target === question) return;
  event.preventDefault();
  chooseFirst(files);
  if (!files.length) tellOfPhoto("That is not a file. Save the photo, then drop it here.");
});

form.addEventListener("submit", (event) => {
  event.preventDefault();
  ask();
});

for (const button of document.querySelectorAll("#examples button")) {
  button.addEventListener("click", () => {
    question.value = button.dataset.question;
    choose({ name: "The example", example: button.dataset.example });
    ask();
  });
}
