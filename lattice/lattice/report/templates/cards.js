// The list of cards: search, filters, and more on demand.
"use strict";

const STEP = 50;
const CONTEXT = 12; // characters on each side of a hit that the picture does not show
const byId = (id) => document.getElementById(id);
const texts = JSON.parse(byId("texts").textContent);
const records = [...document.querySelectorAll("script[data-text]")];
const buttons = [...document.querySelectorAll(".filters button")];
const { heading, of } = byId("list").dataset;
// The choice is kept in the history, so that after Back the controls and the cards still agree.
const chosen = history.state ?? { search: "", group: null, label: null };
let shown = [];

// Lower case, where that leaves every character in its place.
const fold = (text) => text.replace(/[A-Z]/g, (letter) => letter.toLowerCase());
const query = () => fold(chosen.search.trim());

// Whether the picture holds what is sought.
function markHits(card, sought) {
  const cells = [...card.querySelectorAll(".flat-lattice b")];
  const owners = cells.flatMap((cell) => Array(cell.textContent.length).fill(cell));
  const drawn = fold(cells.map((cell) => cell.textContent).join(""));
  for (let at = drawn.indexOf(sought); at >= 0; at = drawn.indexOf(sought, at + sought.length)) {
    for (const cell of owners.slice(at, at + sought.length)) cell.classList.add("hit");
  }
  return drawn.includes(sought);
}

function quotation(text, sought) {
  const start = fold(text).indexOf(sought);
  const end = start + sought.length;
  const graphemes = (part) => [...new Intl.Segmenter().segment(part)].map((each) => each.segment);
  const before = graphemes(text.slice(Math.max(0, start - 16 * CONTEXT), start)).slice(-CONTEXT);
  const after = graphemes(text.slice(end, end + 16 * CONTEXT)).slice(0, CONTEXT);
  const line = Object.assign(document.createElement("p"), { lang: "zh" });
  const hit = Object.assign(document.createElement("mark"), { textContent: text.slice(start, end) });
  line.append(`…${before.join("")}`, hit, `${after.join("")}…`);
  return line;
}

function cardOf(record) {
  const card = document.createElement("article");
  card.tabIndex = 0;
  card.innerHTML = record.textContent; // escaped where it was made
  if (query() && !markHits(card, query())) card.append(quotation(texts[record.dataset.text], query()));
  return card;
}

function showMore() {
  const cards = byId("cards");
  const first = cards.childElementCount;
  cards.append(...shown.slice(first, first + STEP).map(cardOf));
  byId("more").hidden = cards.childElementCount === shown.length;
  return cards.children[first];
}

function filter() {
  const holds = texts.map((text) => fold(text).includes(query()));
  shown = records.filter(
    ({ dataset }) =>
      holds[dataset.text] &&
      (chosen.group === null || dataset.group === chosen.group) &&
      (chosen.label === null || JSON.parse(dataset.labels).includes(chosen.label)),
  );
  const [some, all] = [shown, records].map((list) => list.length.toLocaleString("en"));
  byId("count").textContent = heading + (some === all ? all : some + of + all);
  for (const button of buttons) button.ariaPressed = chosen[button.dataset.field] === button.value;
  byId("cards").replaceChildren();
  showMore();
  history.replaceState(chosen, "");
}

function search(event) {
  if (event.isComposing) return; // half-typed pinyin matches nothing
  chosen.search = byId("search").value;
  filter();
}

for (const button of buttons) {
  button.addEventListener("click", () => {
    const { field } = button.dataset;
    chosen[field] = chosen[field] === button.value ? null : button.value;
    filter();
  });
}
byId("search").addEventListener("input", search);
byId("search").addEventListener("compositionend", search);
byId("more").addEventListener("click", () => showMore().focus({ preventScroll: true }));
byId("search").value = chosen.search;
filter();
