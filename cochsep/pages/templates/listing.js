// Sort the long table by a heading. Empty cells come last either way.
const order = new Intl.Collator("en", { numeric: true });
// A score may have its interval after it.
const number = cell => Number(cell.dataset.number ?? cell.textContent.replace(/ \(.*\)$/, ""));
for (const heading of document.querySelectorAll("#listing thead th")) {
  const body = document.querySelector("#listing tbody"), column = heading.cellIndex;
  const filled = [...body.rows].map(row => row.cells[column]).filter(cell => cell.textContent);
  const numeric = filled.length > 0 && filled.every(cell => !Number.isNaN(number(cell)));
  heading.classList.toggle("left", !numeric);
  if (numeric) for (const cell of filled) cell.classList.remove("text");
  if (!filled.length) heading.replaceChildren(heading.textContent);  // Pictures have no order.
  heading.querySelector("button")?.addEventListener("click", () => {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.children) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    body.append(...[...body.rows].sort((...pair) => {
      const [a, b] = pair.map(row => row.cells[column]);
      if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent;
      const gap = number(a) - number(b);
      return sign * (Number.isNaN(gap) ? order.compare(a.textContent, b.textContent) : gap);
    }));
  });
}
