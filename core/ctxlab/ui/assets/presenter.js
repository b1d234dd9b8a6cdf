// In presenter mode the arrows and a remote's page keys turn the lesson, whichever control was used last.
// Up and Down still move a slider. Text being typed, an open list and the challenge's form keep the arrows.
const BUTTONS = { ArrowLeft: "previous", PageUp: "previous", ArrowRight: "next", PageDown: "next" };
const KEEPS_ARROWS = "textarea, input[type=text]:not([role=combobox]), [data-testid=stSidebar] *";

export default function () {
  const press = (event) => {
    const button = document.querySelector(`.st-key-${BUTTONS[event.key]} button`);
    if (!button || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
    if (event.target.matches("[role=combobox][aria-expanded=true]")) return;
    if (event.key.startsWith("Arrow") && event.target.matches(KEEPS_ARROWS)) return;
    event.preventDefault();
    event.stopImmediatePropagation();
    button.click();
  };
  window.addEventListener("keydown", press, true);
  return () => window.removeEventListener("keydown", press, true);
}
