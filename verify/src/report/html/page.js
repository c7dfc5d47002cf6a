// Steps through a schedule. Each step puts things into holders or takes them out (see recorder.rs).

/**
 * @typedef {{ thing: number, capacity: string | null }} Tray
 * @typedef {{ waiter: number, reason: number, holder: number, least: number, most: number }} Wait
 * @typedef {{ text: string, thread: number, changes: [number, number, number][], waits?: Wait[] }} Step
 * @typedef {{ kinds: string[], things: [string, number | null][], trays: Tray[], steps: Step[] }} Data
 */

/** A tray that never holds more than this has a labelled box for each thing, not a small square. */
const MOST_LABELLED = 8;
const MOST_CELLS = 1500;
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

/** How many steps are done. */
let position = 0;
/** How much each holder has of each thing, oldest first. @type {Map<number, Map<number, number>>} */
const contents = new Map();
/** How much each holder has in all. */
const levels = things.map(() => 0);
/** What each actor waits for, or will next. @type {Map<number, Wait>} */
const waits = new Map();
/** The most things that each holder ever has. */
const peaks = things.map(() => 0);
let timer = 0;

/** @param {number} target */
function advanceTo(target) {
  if (target < position) {
    contents.clear();
    waits.clear();
    levels.fill(0);
    position = 0;
  }
  for (; position < target; position++) {
    for (const [amount, holder, thing] of steps[position].changes) {
      const held = contents.get(holder) ?? new Map();
      contents.set(holder, held.set(thing, (held.get(thing) ?? 0) + amount));
      if (held.get(thing) === 0) held.delete(thing);
      levels[holder] += amount;
      if (holder !== thing) peaks[holder] = Math.max(peaks[holder], held.size);
    }
    for (const wait of steps[position].waits ?? []) waits.set(wait.waiter, wait);
  }
}

/** @param {number} thing */
const nameOf = (thing) => things[thing][0];

/** @param {number} holder */
const heldBy = (holder) => [...(contents.get(holder)?.keys() ?? [])];

/**
 * An actor's kind and what blocks it; for a thread, those of its innermost actor.
 * @param {number} thing
 */
function stateOf(thing) {
  const actor = heldBy(thing).at(-1) ?? thing;
  const wait = waits.get(actor);
  const isBlocked = wait && !(wait.least <= levels[wait.holder] && levels[wait.holder] <= wait.most);
  return { kind: things[actor][1], blocker: isBlocked ? nameOf(wait.reason) : "" };
}

/**
 * Hues a golden angle apart never repeat, and neighbours differ in lightness too.
 * @param {number | null} kind
 */
const colourOf = (kind) =>
  kind === null ? IDLE : `hsl(${(200 + 137.508 * kind) % 360} 70% ${[68, 78, 60][kind % 3]}%)`;

/**
 * @param {ReturnType<typeof stateOf>} state
 * @param {string} text
 */
function square({ kind, blocker }, text) {
  const cell = element("div", blocker ? "cell blocked" : "cell", text);
  cell.style.setProperty("--colour", colourOf(kind));
  return cell;
}

/**
 * @param {number} thing
 * @param {boolean} isLabelled
 */
function drawCell(thing, isLabelled) {
  const [state, step] = [stateOf(thing), steps[position - 1]];
  const inside = state.kind === null ? ["idle"] : heldBy(thing).map(nameOf);
  const lines = [nameOf(thing), ...inside, ...(state.blocker ? [`waits for ${state.blocker}`] : [])];
  const cell = square(state, isLabelled ? lines.join("\n") : "");
  const isActive = step.thread === thing || step.changes.some(([, ...moved]) => moved.includes(thing));
  cell.classList.toggle("active", isActive);
  cell.title = lines.join("\n");
  cell.onclick = () => (byId("picked").textContent = lines.join(" · "));
  return cell;
}

/**
 * How many there are of each kind that wait for the same, each beside its square.
 * @param {number[]} held
 */
function drawLegend(held) {
  /** @type {Map<string, { state: ReturnType<typeof stateOf>, count: number }>} */
  const groups = new Map();
  for (const state of held.map(stateOf)) {
    const waiting = state.blocker && `, waiting for ${state.blocker}`;
    const text = (state.kind === null ? "idle" : kinds[state.kind]) + waiting;
    groups.set(text, { state, count: (groups.get(text)?.count ?? 0) + 1 });
  }
  const items = [...groups].map(([text, it]) => element("li", "", square(it.state, ""), `${it.count} × ${text}`));
  return element("ul", "legend", ...items);
}

/** @param {Tray} tray */
function drawTray({ thing, capacity }) {
  // A signal holds only itself: it has a level, and nothing to draw.
  const held = heldBy(thing).filter((it) => it !== thing);
  const slots = Math.min(peaks[thing], MOST_CELLS);
  const isLabelled = slots <= MOST_LABELLED;
  const cells = Array.from({ length: slots }, (_, index) =>
    index < held.length ? drawCell(held[index], isLabelled) : element("div", "cell vacant"),
  );
  // Sizes travel as text, since a number here would round the largest.
  const level = levels[thing] === Number(capacity ?? NaN) ? capacity : levels[thing];
  return element(
    "div",
    "tray",
    element("h3", "", `${nameOf(thing)}: ${level}${capacity === null ? "" : ` of ${capacity}`}`),
    isLabelled ? "" : drawLegend(held),
    element("div", isLabelled ? "cells labelled" : "cells", ...cells),
    held.length > MOST_CELLS ? `and ${held.length - MOST_CELLS} more` : "",
  );
}

/** The current step, with its neighbours. */
function drawSteps() {
  const first = Math.max(0, Math.min(position - 3, steps.length - 5));
  const items = steps.slice(first, first + 5).map(({ text, thread }, offset) => {
    const [number, name] = [first + offset + 1, nameOf(thread)];
    const sentence = text.startsWith(name) ? text : `${name}: ${text}`;
    const item = element("li", number === position ? "current" : "", sentence);
    item.onclick = () => goTo(number);
    return item;
  });
  const list = byId("steps");
  list.setAttribute("start", String(first + 1));
  list.replaceChildren(...items);
  // The list only grows, so that the trays below it do not jump up and down from step to step.
  list.style.minHeight = `${list.offsetHeight}px`;
}

/** @param {number} target */
function show(target) {
  advanceTo(Math.max(0, Math.min(target, steps.length)));
  const isStuck = position === steps.length;
  if (isStuck) pause();
  slider.valueAsNumber = position;
  byId("position").textContent = `step ${position} of ${steps.length}${isStuck ? ": stuck" : ""}`;
  byId("picked").textContent = "";
  drawSteps();
  byId("trays").replaceChildren(...trays.map(drawTray));
}

function pause() {
  clearInterval(timer);
  timer = 0;
  byId("play").textContent = "Play";
}

/**
 * A move that the reader asked for, which ends playing.
 * @param {number} target
 */
function goTo(target) {
  pause();
  show(target);
}

/** Plays the whole schedule in about ten seconds. */
function play() {
  if (position === steps.length) show(0);
  const stride = Math.ceil(steps.length / 100);
  timer = setInterval(() => show(position + stride), Math.min(900, (10_000 * stride) / steps.length));
  byId("play").textContent = "Pause";
}

byId("first").onclick = () => goTo(0);
byId("back").onclick = () => goTo(position - 1);
byId("play").onclick = () => (timer ? pause() : play());
byId("next").onclick = () => goTo(position + 1);
byId("last").onclick = () => goTo(steps.length);
slider.oninput = () => goTo(slider.valueAsNumber);
byId("player").onkeydown = (event) => {
  const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!move || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  goTo(position + move);
};

slider.max = String(steps.length);
show(steps.length);
