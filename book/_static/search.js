// A search result opens its page with the words marked, and at the first of them.
// Sphinx would mark them itself, but not on a page that holds the theme's own search box.
document.addEventListener("mousedown", passOnWords, true);
document.addEventListener("click", passOnWords, true);

function passOnWords(event) {
  const link = event.target.closest?.("ul.search a");
  const words = new URLSearchParams(location.search).get("q");
  if (link && words) link.search = new URLSearchParams({ mark: words });
}

window.addEventListener("load", async () => {
  const words = new URLSearchParams(location.search).get("mark");
  if (!words) return;
  await window.MathJax?.startup?.promise; // a mark inside TeX would break it
  const article = document.querySelector("article.bd-article");
  for (const word of words.toLowerCase().split(/\s+/).filter((word) => word.length > 1)) {
    _highlightText(article, word, "highlighted");
  }
  const first = [...article.querySelectorAll("span.highlighted")].find((e) => e.checkVisibility());
  if (!location.hash) first?.scrollIntoView({ block: "center", behavior: "instant" });
});
