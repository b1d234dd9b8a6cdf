// Saves a file, once, however often the component is drawn.
export default function ({ data: { id, name, text } }) {
  if (window.lastDownload === id) return;
  window.lastDownload = id;
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
