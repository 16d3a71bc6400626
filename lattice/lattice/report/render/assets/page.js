// The list of cards: search, filters, and more on demand.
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
filter();
