// Light every piece of one bar and the characters that it covers, and say what it is.
function light(target) {
  for (const lit of document.querySelectorAll(".lit")) lit.classList.remove("lit");
  const tip = document.getElementById("hover");
  const bars = barsOf(target.closest(".flat-lattice"));
  const said = target.dataset.hover;
  tip.hidden = said === undefined;
  if (tip.hidden) return;
  for (const piece of bars.filter((bar) => bar.dataset.hover === said)) {
    const { gridColumnStart, gridColumnEnd } = piece.style;
    const covered = [...piece.parentElement.children].slice(gridColumnStart - 1, gridColumnEnd - 1);
    for (const element of [piece, ...covered]) element.classList.add("lit");
  }
  tip.textContent = said;
  tip.style.left = "0"; // to measure it unsqueezed
  const box = target.getBoundingClientRect();
  const centred = box.left + (box.width - tip.offsetWidth) / 2;
  const rightmost = document.documentElement.clientWidth - tip.offsetWidth - 8;
  const fits = box.bottom + tip.offsetHeight + 12 < innerHeight;
  tip.style.left = `${Math.max(8, Math.min(centred, rightmost))}px`;
  tip.style.top = `${scrollY + (fits ? box.bottom + 6 : box.top - tip.offsetHeight - 6)}px`;
}

function barsOf(picture) {
  const bars = [...(picture?.querySelectorAll("u, i") ?? [])];
  for (const bar of bars.filter((bar) => bar.title)) {
    bar.dataset.hover = bar.title; // or the browser would show it too
    bar.removeAttribute("title");
  }
  return bars;
}

// With the keyboard, the arrows go from bar to bar in the card that has the focus.
function step(event) {
  const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!move || event.altKey || event.metaKey || !event.target.matches("article")) return;
  const bars = barsOf(event.target).filter((bar) => !bar.matches(".continued"));
  if (!bars.length) return;
  const now = bars.findIndex((bar) => bar.matches(".lit"));
  const next = bars.at(now < 0 ? Math.min(move, 0) : (now + move) % bars.length);
  next.scrollIntoView({ block: "nearest" });
  light(next);
  event.preventDefault();
}

document.addEventListener("mouseover", (event) => light(event.target));
document.addEventListener("keyup", (event) => ["Tab", "Escape"].includes(event.key) && light(document.body));
document.addEventListener("keydown", step);
