// A double-click counts as one click. The page redraws between the two, so the second would press the same button
// again, or land on whatever has taken its place.
const GAP_MS = 500; // The default on Windows and macOS. A longer setting shows in `event.detail`.
const REACH_PX = { mouse: 8, other: 24 };
const BUTTONS = ["stButton", "stFormSubmitButton", "stDownloadButton", "stButtonGroup", "stPopover", "stCameraInput"]
  .map((name) => `[data-testid=${name}]`)
  .join();

export default function () {
  const { dataset } = document.documentElement;
  if (dataset.doubleClicks) return;
  dataset.doubleClicks = "guarded";

  let aimedAt = null; // What the first click hit.
  let release = null; // The last pointerup event, kept until the pointer moves away.
  let swallowing = false;

  const isNear = (event) =>
    Math.hypot(event.clientX - release.clientX, event.clientY - release.clientY) <=
    (REACH_PX[event.pointerType] ?? REACH_PX.other);
  // A second click on the same text, stepper or calendar arrow is allowed.
  const mayRepeat = ({ target }) => {
    const control = target.closest("button") ?? target;
    return control.contains(aimedAt) && !control.closest(BUTTONS);
  };
  const listen = (types, listener) => types.forEach((type) => addEventListener(type, listener, { capture: true }));

  listen(["pointermove"], (event) => {
    if (release && !event.buttons && !isNear(event)) release = null;
  });
  listen(["pointerdown"], (event) => {
    const isSecond = release && isNear(event) && event.timeStamp - release.timeStamp <= GAP_MS;
    swallowing = Boolean(isSecond) && !mayRepeat(event);
    if (!release || !isNear(event)) aimedAt = event.target;
  });
  listen(["mousedown"], (event) => {
    swallowing ||= event.detail > 1 && !mayRepeat(event);
    if (!swallowing) aimedAt = event.target;
  });
  listen(["pointerup"], (event) => {
    release = event.button === 0 ? event : null;
  });
  listen(["pointerdown", "mousedown", "pointerup", "mouseup", "click", "dblclick"], (event) => {
    const isFromKeyboard = event.type === "click" && event.detail === 0;
    if (swallowing && event.isTrusted && !isFromKeyboard) {
      event.preventDefault();
      event.stopImmediatePropagation();
    }
  });
}
