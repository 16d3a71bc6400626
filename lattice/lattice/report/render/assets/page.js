// The list of cards: search, filters, more on demand, and what a bar says on hover.
"use strict";

const STEP = 50;
const byId = (id) => document.getElementById(id);
const records = JSON.parse(byId("records").textContent);
const buttons = [...document.querySelectorAll(".filters button")];
const chosen = { group: null, labels: null };
const { heading, of } = byId("list").dataset;
let found = [];

// Lower case, where that leaves every character in its place.
const fold = (text) => text.replace(/[A-Z]/g, (letter) => letter.toLowerCase());
const query = () => fold(byId("search").value.trim());

function markHits(card, text, sought) {
  const cells = card.querySelectorAll(".flat-lattice b"); // one a code point
  const length = [...sought].length;
  let position = 0;
  for (const before of fold(text).split(sought).slice(0, -1)) {
    position += [...before].length;
    for (let i = 0; i < length; i++) cells[position++]?.classList.add("hit");
  }
}

function cardOf(record) {
  const card = document.createElement("article");
  const caption = document.createElement("h3");
  caption.append(document.createElement("b"), record.detail && ` · ${record.detail}`);
  caption.firstChild.textContent = record.caption;
  card.append(caption);
  card.insertAdjacentHTML("beforeend", record.picture); // escaped where it was made
  if (query()) markHits(card, record.text, query());
  return card;
}

function showMore() {
  const cards = byId("cards");
  const first = cards.childElementCount;
  cards.append(...found.slice(first, first + STEP).map(cardOf));
  byId("more").hidden = cards.childElementCount === found.length;
}

function filter() {
  const sought = query();
  found = records.filter(
    (record) =>
      (chosen.group === null || record.group === chosen.group) &&
      (chosen.labels === null || record.labels.includes(chosen.labels)) &&
      fold(record.text).includes(sought),
  );
  const [some, all] = [found, records].map((list) => list.length.toLocaleString("en"));
  byId("count").textContent = heading + (some === all ? all : some + of + all);
  for (const button of buttons) {
    button.setAttribute("aria-pressed", chosen[button.dataset.field] === button.value);
  }
  byId("cards").replaceChildren();
  showMore();
}

// Light every piece of the bar under the pointer, and the characters that it covers.
function hover(event) {
  for (const lit of document.querySelectorAll(".lit")) lit.classList.remove("lit");
  const tip = byId("hover");
  const picture = event.target.closest(".flat-lattice");
  for (const titled of picture?.querySelectorAll("[title]") ?? []) {
    titled.dataset.hover = titled.title; // or the browser would show it too
    titled.removeAttribute("title");
  }
  const said = event.target.dataset.hover;
  tip.hidden = said === undefined;
  if (tip.hidden) return;
  for (const piece of picture.querySelectorAll("[data-hover]")) {
    if (piece.dataset.hover !== said) continue;
    const { gridColumnStart, gridColumnEnd } = piece.style;
    const covered = [...piece.parentElement.children].slice(gridColumnStart - 1, gridColumnEnd - 1);
    for (const element of [piece, ...covered]) element.classList.add("lit");
  }
  tip.textContent = said;
  tip.style.left = "0"; // to measure it unsqueezed
  const box = event.target.getBoundingClientRect();
  const centred = box.left + (box.width - tip.offsetWidth) / 2;
  const rightmost = document.documentElement.clientWidth - tip.offsetWidth - 8;
  const fits = box.bottom + tip.offsetHeight + 12 < innerHeight;
  tip.style.left = `${Math.max(8, Math.min(centred, rightmost))}px`;
  tip.style.top = `${scrollY + (fits ? box.bottom + 6 : box.top - tip.offsetHeight - 6)}px`;
}

for (const button of buttons) {
  button.addEventListener("click", () => {
    const { field } = button.dataset;
    chosen[field] = chosen[field] === button.value ? null : button.value;
    filter();
  });
}
// Not while an input method is still composing: half-typed pinyin matches nothing.
byId("search").addEventListener("input", (event) => event.isComposing || filter());
byId("search").addEventListener("compositionend", filter);
byId("more").addEventListener("click", showMore);
document.addEventListener("mouseover", hover);
filter();
