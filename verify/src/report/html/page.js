// Steps through a schedule. Each step puts things into holders or takes them out (see player.rs).

/**
 * @typedef {{ thing: number, capacity: number | null }} Tray
 * @typedef {{ text: string, thread: number, changes: [boolean, number, number][] }} Step
 * @typedef {{ kinds: string[], things: [string, number | null][], trays: Tray[], steps: Step[] }} Data
 */

/** A tray that never holds more than this has a labelled box for each thing, not a small square. */
const MOST_LABELLED = 12;
const MOST_CELLS = 1500;
const COLOURS = ["#56b4e9", "#e69f00", "#3fbf95", "#cc79a7", "#e3d534", "#a08ff0", "#ee8866", "#99bb44"];
const IDLE = "#c4c9d0";

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children Strings become text, never markup.
 */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

/** @type {Data} */
const { kinds, things, trays, steps } = JSON.parse(byId("data").textContent ?? "");
const slider = /** @type {HTMLInputElement} */ (byId("slider"));

/** What each thing holds, oldest first, once `position` steps are done. @type {number[][]} */
let contents = things.map(() => []);
let position = 0;
/** The most that each thing ever holds. */
const peaks = things.map(() => 0);
let timer = 0;

/** @param {number} target */
function advanceTo(target) {
  if (target < position) {
    contents = things.map(() => []);
    position = 0;
  }
  for (; position < target; position++) {
    for (const [isPut, holder, held] of steps[position].changes) {
      if (isPut) peaks[holder] = Math.max(peaks[holder], contents[holder].push(held));
      else contents[holder].splice(contents[holder].indexOf(held), 1);
    }
  }
}

/**
 * An actor's kind; for a thread, that of its innermost actor, or null if it has none.
 * @param {number} thing
 */
const kindOf = (thing) => things[contents[thing].at(-1) ?? thing][1];

/** @param {number | null} kind */
const colourOf = (kind) => (kind === null ? IDLE : COLOURS[kind % COLOURS.length]);

/**
 * @param {number} thing
 * @param {boolean} isLabelled
 */
function drawCell(thing, isLabelled) {
  const step = steps[position - 1];
  const isActive = step.thread === thing || step.changes.some((change) => change.includes(thing));
  const inside = kindOf(thing) === null ? ["idle"] : contents[thing].map((held) => things[held][0]);
  const label = [things[thing][0], ...inside].join("\n");
  const cell = element("div", isActive ? "cell active" : "cell", isLabelled ? label : "");
  cell.title = label;
  cell.style.background = colourOf(kindOf(thing));
  return cell;
}

/**
 * How many of each kind there are, each beside its colour.
 * @param {number[]} held
 */
function drawLegend(held) {
  /** @type {Map<number | null, number>} */
  const counts = new Map();
  for (const kind of held.map(kindOf)) counts.set(kind, (counts.get(kind) ?? 0) + 1);
  return [...counts].map(([kind, count]) => {
    const swatch = element("i", "");
    swatch.style.background = colourOf(kind);
    return element("span", "", swatch, `${count} × ${kind === null ? "idle" : kinds[kind]}`);
  });
}

/** @param {Tray} tray */
function drawTray({ thing, capacity }) {
  const held = contents[thing];
  const slots = capacity !== null && capacity <= MOST_CELLS ? capacity : peaks[thing];
  const isLabelled = slots <= MOST_LABELLED;
  const cells = Array.from({ length: Math.min(slots, MOST_CELLS) }, (_, index) =>
    index < held.length ? drawCell(held[index], isLabelled) : element("div", "cell vacant"),
  );
  const title = `${things[thing][0]}: ${held.length}${capacity === null ? "" : ` of ${capacity}`}`;
  return element(
    "div",
    "tray",
    element("h3", "", title, " ", ...drawLegend(held).flatMap((entry) => [entry, " "])),
    element("div", isLabelled ? "cells labelled" : "cells", ...cells),
    held.length > MOST_CELLS ? `and ${held.length - MOST_CELLS} more` : "",
  );
}

/** The current step, with its neighbours. */
function drawSteps() {
  const first = Math.max(0, Math.min(position - 3, steps.length - 5));
  const items = steps.slice(first, first + 5).map(({ text, thread }, offset) => {
    const [number, name] = [first + offset + 1, things[thread][0]];
    const sentence = text.startsWith(name) ? text : `${name}: ${text}`;
    const item = element("li", number === position ? "current" : "", sentence);
    item.onclick = () => show(number);
    return item;
  });
  byId("steps").setAttribute("start", String(first + 1));
  byId("steps").replaceChildren(...items);
}

/** @param {number} target */
function show(target) {
  advanceTo(Math.max(0, Math.min(target, steps.length)));
  const isStuck = position === steps.length;
  if (isStuck) pause();
  slider.valueAsNumber = position;
  byId("position").textContent = `step ${position} of ${steps.length}${isStuck ? ": stuck" : ""}`;
  drawSteps();
  byId("trays").replaceChildren(...trays.map(drawTray));
}

function pause() {
  clearInterval(timer);
  timer = 0;
  byId("play").textContent = "Play";
}

/** Plays the whole schedule in about ten seconds. */
function play() {
  if (position === steps.length) show(0);
  const stride = Math.ceil(steps.length / 100);
  timer = setInterval(() => show(position + stride), Math.min(900, (10_000 * stride) / steps.length));
  byId("play").textContent = "Pause";
}

byId("first").onclick = () => show(0);
byId("back").onclick = () => show(position - 1);
byId("play").onclick = () => (timer ? pause() : play());
byId("next").onclick = () => show(position + 1);
byId("last").onclick = () => show(steps.length);
slider.oninput = () => show(slider.valueAsNumber);
document.onkeydown = ({ key, target }) => {
  if (target !== slider && key === "ArrowLeft") show(position - 1);
  if (target !== slider && key === "ArrowRight") show(position + 1);
};

slider.max = String(steps.length);
show(steps.length);
