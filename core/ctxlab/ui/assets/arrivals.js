// Asks the server whether the proxy has recorded anything new, and if so has the page drawn again.
// A rerun would interrupt an import, close a dialog or discard what is being typed, so it waits for those.
const BUSY = "[data-test-script-state=running], [role=dialog], input[type=text]:focus:not(:placeholder-shown)";

export default function ({ data, setTriggerValue }) {
  clearInterval(window.ctxlabArrivals);
  const timer = (window.ctxlabArrivals = setInterval(async () => {
    if (document.hidden) return;
    const stamp = await fetch(data.url).then((response) => (response.ok ? response.text() : ""), () => "");
    const isWanted = timer === window.ctxlabArrivals && !document.querySelector(BUSY);
    if (stamp && stamp !== data.stamp && isWanted) setTriggerValue("arrival", stamp);
  }, data.interval));
  return () => {
    clearInterval(timer);
    if (timer === window.ctxlabArrivals) window.ctxlabArrivals = null;
  };
}
