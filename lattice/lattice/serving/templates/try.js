// Send the text whenever typing pauses, and show the picture that the server draws.
"use strict";

const PAUSE = 250; // milliseconds
const PATIENCE = 20_000;
const REFUSALS = { 401: "token", 413: "long", 422: "long", 503: "busy" }; // the form has their words
const byId = (id) => document.getElementById(id);
const form = document.querySelector("form");
let pause, asking;

function show(html, problem) {
  byId("result").innerHTML = html; // escaped where it was made
  byId("result").ariaBusy = false;
  byId("problem").textContent = form.dataset[problem] ?? "";
  byId("problem").hidden = !problem;
}

async function ask() {
  clearTimeout(pause);
  asking?.abort(); // or a slow answer could replace a newer one
  const mine = (asking = new AbortController());
  const [text, token] = [byId("text").value, byId("token")?.value];
  if (!text.trim()) return show("", "empty");
  const headers = { "Content-Type": "application/json" };
  // A header is bytes, so the token goes as UTF-8.
  if (token) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`;
  byId("result").ariaBusy = true;
  const timer = setTimeout(() => mine.abort(), PATIENCE);
  try {
    const body = JSON.stringify({ texts: [text] });
    const address = `picture?language=${document.documentElement.lang}`;
    const answer = await fetch(address, { method: "POST", headers, body, signal: mine.signal });
    if (answer.ok) show(await answer.text());
    else show("", REFUSALS[answer.status] ?? "failed");
  } catch {
    if (asking === mine) show("", "silent");
  } finally {
    clearTimeout(timer);
  }
}

function askSoon(event) {
  clearTimeout(pause);
  history.replaceState(byId("text").value, "");
  if (!event.isComposing) pause = setTimeout(ask, PAUSE); // half-typed pinyin is not the text
}

form.addEventListener("input", askSoon);
form.addEventListener("compositionend", askSoon);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  ask();
});
// After Back, the browser would put the text back at a time of its own, beside another's result.
// So the form opts out of that, and the text is kept in the history.
addEventListener("pageshow", () => {
  byId("text").value = history.state ?? byId("text").value;
  if (byId("token")?.value !== "") ask();
});
