// Send the text whenever typing pauses, and show the picture that the server draws.
"use strict";

const byId = (id) => document.getElementById(id);
const form = document.querySelector("form");
let pause, asking;

function show(html, problem = "") {
  byId("result").innerHTML = html; // escaped where it was made
  byId("result").ariaBusy = false;
  byId("problem").textContent = problem;
  byId("problem").hidden = !problem;
}

async function ask() {
  clearTimeout(pause);
  asking?.abort(); // or a slow answer could replace a newer one
  const { signal } = (asking = new AbortController());
  const [text, token] = [byId("text").value, byId("token")?.value];
  if (!text.trim()) return show("");
  const headers = { "Content-Type": "application/json" };
  // A header is bytes, so the token goes as UTF-8.
  if (token) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`;
  byId("result").ariaBusy = true;
  try {
    const body = JSON.stringify({ texts: [text] });
    const address = `picture?language=${document.documentElement.lang}`;
    const answer = await fetch(address, { method: "POST", headers, body, signal });
    if (answer.ok) show(await answer.text());
    else show("", (await answer.json()).detail);
  } catch {
    if (!signal.aborted) show("", form.dataset.offline);
  }
}

function askSoon(event) {
  clearTimeout(pause);
  if (!event.isComposing) pause = setTimeout(ask, 250); // half-typed pinyin is not the text
}

form.addEventListener("input", askSoon);
form.addEventListener("compositionend", askSoon);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  ask();
});
if (!byId("token")) ask();
