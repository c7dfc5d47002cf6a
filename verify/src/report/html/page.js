// The player, which steps through a schedule. Each step moves entities into or out of holders (see
// movements.rs).

/**
 * @typedef {{ entity: number, capacity: string | null }} Panel
 * @typedef {{ text: string, thread: number, changes: [number, number, number][], waits?: [number, number | null][] }} Step
 * @typedef {{ kinds: string[], entities: [string, number | null][], panels: Panel[], steps: Step[], stride: number }} Data
 */

/**
 * A panel that never holds more entities than this shows labelled boxes instead of small squares.
 */
const MAX_LABELLED = 8;
const MAX_CELLS = 1500;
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
const { kinds, entities, panels, steps, stride } = JSON.parse(byId("data").textContent ?? "");
const slider = /** @type {HTMLInputElement} */ (byId("slider"));

/** How many steps are done. */
let position = 0;
/** The amount of each entity in each holder, oldest first. @type {Map<number, Map<number, number>>} */
const contents = new Map();
/** The total amount in each holder. */
const levels = entities.map(() => 0);
/** What each actor is blocked on, if anything. @type {Map<number, number | null>} */
const waits = new Map();
/** The largest number of entities that each holder has had. */
const peaks = entities.map(() => 0);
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
    for (const [amount, holder, entity] of steps[position].changes) {
      const held = contents.get(holder) ?? new Map();
      contents.set(holder, held.set(entity, (held.get(entity) ?? 0) + amount));
      if (held.get(entity) === 0) held.delete(entity);
      levels[holder] += amount;
      if (holder !== entity) peaks[holder] = Math.max(peaks[holder], held.size);
    }
    for (const [actor, label] of steps[position].waits ?? []) waits.set(actor, label);
  }
}

/** @param {number} entity */
const nameOf = (entity) => entities[entity][0];

/** @param {number} holder */
const heldBy = (holder) => [...(contents.get(holder)?.keys() ?? [])];

/**
 * Returns an actor's kind and what it waits for. For a thread, this describes its innermost actor.
 * @param {number} entity
 */
function stateOf(entity) {
  const actor = heldBy(entity).at(-1) ?? entity;
  const label = waits.get(actor) ?? null;
  return { kind: entities[actor][1], blocker: label === null ? "" : nameOf(label) };
}

/**
 * Consecutive hues differ by the golden angle, so they never repeat. The lightness varies as well.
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
 * @param {number} entity
 * @param {boolean} isLabelled
 */
function drawCell(entity, isLabelled) {
  const [state, step] = [stateOf(entity), steps[position - 1]];
  const inside = state.kind === null ? ["idle"] : heldBy(entity).map(nameOf);
  const lines = [nameOf(entity), ...inside, ...(state.blocker ? [`waits for ${state.blocker}`] : [])];
  const cell = square(state, isLabelled ? lines.join("\n") : "");
  const isActive = step.thread === entity || step.changes.some(([, ...moved]) => moved.includes(entity));
  cell.classList.toggle("active", isActive);
  cell.title = lines.join("\n");
  cell.onclick = () => (byId("picked").textContent = lines.join(" · "));
  return cell;
}

/**
 * Draws a legend with one line for each combination of kind and wait, and its count.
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

/** @param {Panel} panel */
function drawPanel({ entity, capacity }) {
  // A signal holds only itself, so it has a level but no cells.
  const held = heldBy(entity).filter((it) => it !== entity);
  const slots = Math.min(peaks[entity], MAX_CELLS);
  const isLabelled = slots <= MAX_LABELLED;
  const cells = Array.from({ length: slots }, (_, index) =>
    index < held.length ? drawCell(held[index], isLabelled) : element("div", "cell vacant"),
  );
  // The capacity is a string, because a JavaScript number would round the largest sizes.
  const level = levels[entity] === Number(capacity ?? NaN) ? capacity : levels[entity];
  return element(
    "div",
    "panel",
    element("h3", "", `${nameOf(entity)}: ${level}${capacity === null ? "" : ` of ${capacity}`}`),
    isLabelled ? "" : drawLegend(held),
    element("div", isLabelled ? "cells labelled" : "cells", ...cells),
    held.length > MAX_CELLS ? `and ${held.length - MAX_CELLS} more` : "",
  );
}

/** Lists the current step and its neighbours. */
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
  // The list only grows, so that the panels below it do not jump up and down from step to step.
  list.style.minHeight = `${list.offsetHeight}px`;
}

/**
 * Shows the state after `target` steps, or after the next multiple of `stride` in that direction.
 * @param {number} target
 */
function show(target) {
  const stop = (target < position ? Math.floor : Math.ceil)(target / stride) * stride;
  advanceTo(Math.max(0, Math.min(stop, steps.length)));
  const isStuck = position === steps.length;
  if (isStuck) pause();
  slider.valueAsNumber = position;
  byId("position").textContent = `step ${position} of ${steps.length}${isStuck ? ": stuck" : ""}`;
  byId("picked").textContent = "";
  drawSteps();
  byId("panels").replaceChildren(...panels.map(drawPanel));
}

function pause() {
  clearInterval(timer);
  timer = 0;
  byId("play").textContent = "Play";
}

/**
 * Jumps to a step that the reader chose, and stops automatic playback.
 * @param {number} target
 */
function goTo(target) {
  pause();
  show(target);
}

/** Plays the whole schedule in about ten seconds. */
function play() {
  if (position === steps.length) show(0);
  const leap = Math.max(stride, Math.ceil(steps.length / 100));
  timer = setInterval(() => show(position + leap), Math.min(900, (10_000 * leap) / steps.length));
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

if (stride > 1) byId("hint").append(` This schedule is long, so the player moves ${stride} steps at a time.`);
slider.max = String(steps.length);
show(steps.length);
