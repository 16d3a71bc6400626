// Light every piece of the bar under the pointer, and the characters that it covers.
function hover(event) {
  for (const lit of document.querySelectorAll(".lit")) lit.classList.remove("lit");
  const tip = document.getElementById("hover");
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

document.addEventListener("mouseover", hover);
