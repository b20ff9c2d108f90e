// Dragging draws a box, and a click clears it. The box is [left, top, right, bottom], as fractions of the photo.
const SMALLEST = 0.01;

export default function ({ data, parentElement, setStateValue }) {
  const frame = parentElement.querySelector(".frame");
  const box = frame.querySelector(".box");
  frame.querySelector("img").src = data.photo;

  const show = (corners) => {
    box.hidden = !corners;
    if (corners) {
      const [left, top, right, bottom] = corners.map((fraction) => 100 * fraction);
      box.style.inset = `${top}% ${100 - right}% ${100 - bottom}% ${left}%`;
    }
  };
  const place = (event) => {
    const { left, top, width, height } = frame.getBoundingClientRect();
    const fractions = [(event.clientX - left) / width, (event.clientY - top) / height];
    return fractions.map((fraction) => Math.min(1, Math.max(0, fraction)));
  };
  const between = ([x, y], [u, v]) =>
    Math.min(Math.abs(x - u), Math.abs(y - v)) < SMALLEST
      ? null
      : [Math.min(x, u), Math.min(y, v), Math.max(x, u), Math.max(y, v)];

  show(data.box);
  frame.onpointerdown = (down) => {
    const start = place(down);
    frame.setPointerCapture(down.pointerId);
    frame.onpointermove = (move) => show(between(start, place(move)));
    frame.onpointerup = (up) => {
      frame.onpointermove = frame.onpointerup = null;
      setStateValue("box", between(start, place(up)));
    };
  };
}
