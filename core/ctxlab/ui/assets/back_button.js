// The server takes an empty query for a click in the menu, which keeps the selection. An entry to which
// Back can return from the same page needs another way to say that nothing is selected.
const NOTHING_SELECTED = "?session=";

// Makes one history entry for each thing that the user does. The app also changes the URL by itself: it
// fills in a bare address, corrects a link, and follows a growing log. Back must not stop at those.
export default function () {
  if (Object.hasOwn(history, "pushState")) return;
  let hasActed = false;
  for (const type of ["pointerdown", "pointerup", "keydown", "change", "drop"]) {
    addEventListener(type, () => (hasActed = true), true);
  }
  addEventListener("popstate", () => (hasActed = false));
  history.pushState = (state, title, url) => {
    const next = new URL(url, location.href);
    const staysOnPage = next.pathname === location.pathname;
    const replaces = staysOnPage && !hasActed;
    if (staysOnPage && hasActed && !location.search) history.replaceState(history.state, "", NOTHING_SELECTED);
    History.prototype[replaces ? "replaceState" : "pushState"].call(history, state, title, url);
    hasActed = false;
    // A button at the foot of one page would otherwise open the next one scrolled down.
    if (!staysOnPage) document.querySelector("[data-testid=stMain]")?.scrollTo(0, 0);
  };
}
