"use strict";
// Text from the history enters the page only through textContent.
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const FILTERS = ["id", "key", "sub"];
const ROW = 40, GUTTER = 44, MAX_LANES = 24;
const TO_BROKER = new Set(["publish", "ack", "nack", "subscribe"]);
const FROM_BROKER = new Set(["deliver", "confirm", "refuse", "acked"]);
const REPLIES = { confirm: "confirmed", refuse: "refused", acked: "ack confirmed" };
const PUBLISHING = new Set(["publish", "confirm", "refuse"]);
const ACROSS = new Set(["drained", "finding"]);
let tale = data.cases[0];

// A step that has only a fault marks what its actor did last.
const rows = [], lastOf = new Map();
for (const row of data.rows) {
  const last = lastOf.get(row.actor);
  if (row.op === "step" && !row.text && last) {
    last.fault = [...new Set([last.fault, row.fault])].filter(Boolean).join("; ");
  } else {
    rows.push(row);
    if (!REPLIES[row.op] && row.op !== "expire") lastOf.set(row.actor, row);
  }
}

function add(parent, tag, attributes = {}, text = "") {
  const node = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  parent.append(node);
  return node;
}

function label(parent, x, y, anchor, text, room, style = "") {
  const fits = Math.max(8, Math.floor(room / 7)), letters = [...text];
  const shown = letters.length > fits ? letters.slice(0, fits - 1).join("") + "…" : text;
  return add(parent, "text", { x, y, "text-anchor": anchor, class: "label " + style }, shown);
}

function markAt(pos) {
  if (pos === tale?.Proof?.at(-1)) return { style: "shown", words: "▲ " + tale.Mark };
  if (pos === tale?.Proof?.at(-2) && tale.Cause) return { style: "cause", words: "△ " + tale.Cause };
}

function tell() {
  $("headline").textContent = tale.Headline;
  $("details").textContent = (tale.Details ?? []).join("\n");
  $("remedy").textContent = tale.Remedy;
  $("remedy-title").hidden = !tale.Remedy;
  $("steps").replaceChildren();
  (tale.Steps ?? []).forEach((step, i) => {
    const item = add($("steps"), "li", { tabindex: 0 });
    add(item, "b", {}, step.Actor);
    item.append(" " + step.Text);
    if (step.At) add(item, "small", {}, step.At);
    if (step.Fault) add(item, "strong", { class: "fault" }, "✗ " + step.Fault);
    const mark = step.Events?.map(markAt).findLast(Boolean);
    if (mark) add(item, "strong", { class: "mark" }, mark.words);
    item.onfocus = () => {
      for (const g of $("rows").children) g.classList.toggle("pointed", g.dataset.step === String(i + 1));
      $("rows").querySelector(".pointed")?.scrollIntoView({ block: "nearest" });
    };
  });
}

// Publishers stand left of the broker and consumers right, so a message moves
// from left to right.
function layOut(visible) {
  const consumers = new Set(visible.filter((r) => r.sub && !PUBLISHING.has(r.op)).map((r) => r.actor));
  const actors = [...new Set(visible.filter((r) => !ACROSS.has(r.op)).map((r) => r.actor))].filter((a) => a !== data.broker);
  const named = actors.slice(0, MAX_LANES);
  const names = [...named.filter((a) => !consumers.has(a)), data.broker, ...named.filter((a) => consumers.has(a))];
  const index = new Map(names.map((name, i) => [name, i]));
  if (actors.length > MAX_LANES) names.push("others");
  const room = $("scroll").clientWidth, gap = Math.max(124, Math.min(280, (room - GUTTER - 8) / names.length));
  const at = (i) => GUTTER + (i + 0.5) * gap;
  return {
    names, gap, at,
    has: (actor) => index.has(actor),
    x: (actor) => at(index.get(actor) ?? names.length - 1),
    width: Math.max(room, Math.floor(at(names.length - 0.5))),
  };
}

function drawArrow(g, row, y, lanes, text) {
  const ends = [lanes.x(row.actor), lanes.x(data.broker)];
  const [from, to] = TO_BROKER.has(row.op) ? ends : ends.reverse();
  const way = Math.sign(to - from), middle = ends.reduce((a, b) => a + b) / 2;
  const line = add(g, "g", { class: REPLIES[row.op] ? "reply" : "" });
  add(line, "line", { class: "arrow", x1: from, x2: row.fault ? middle : to - way * 8, y1: y, y2: y });
  const tip = add(line, "g", { class: row.fault ? "fault" : "" });
  if (row.fault) {
    add(tip, "line", { class: "arrow broken", x1: middle, x2: to - way * 8, y1: y, y2: y });
    add(tip, "path", { class: "arrow", style: "stroke-width:3", d: `M${middle - 6} ${y - 5}l12 12m0 -12l-12 12` });
    label(tip, middle, y + 22, "middle", row.fault, Math.abs(to - from) + 160, "strong");
  }
  add(tip, "path", { class: row.fault ? "hollow" : "solid", d: `M${to - way * 2} ${y}l${-way * 10} -5v10z` });
  label(g, middle, y - (row.fault ? 12 : 8), "middle", text, Math.abs(to - from) + 60);
}

function drawPoint(g, row, y, lanes, text) {
  const x = lanes.x(row.actor), room = lanes.width - x - 22;
  // A long statement goes to whichever side has more room.
  const left = Math.max(text.length, (row.fault ?? "").length + 2) * 7.6 > room && x - GUTTER > room;
  const write = (parent, dy, words, style) =>
    label(parent, left ? x - 14 : x + 14, y + dy, left ? "end" : "start", words, left ? x - GUTTER - 14 : room, style);
  if (row.op === "crash") {
    add(g, "path", { class: "arrow fault", style: "stroke-width:3", d: `M${x - 7} ${y - 7}l14 14m0 -14l-14 14` });
  } else if (row.op === "effect") {
    add(g, "rect", { class: "solid", x: x - 7, y: y - 7, width: 14, height: 14 });
  } else {
    add(g, "circle", { class: "hollow", cx: x, cy: y, r: 5 });
  }
  write(g, 4, text, { effect: "strong", crash: "fault strong" }[row.op]);
  if (row.fault) write(g, 22, "✗ " + row.fault, "fault strong");
}

function drawRow(row, top, height, lanes, step, mark) {
  const g = add($("rows"), "g", { class: mark?.style ?? (tale && !step ? "aside" : ""), "data-pos": row.pos });
  const y = top + 27, text = (lanes.has(row.actor) || ACROSS.has(row.op) ? "" : row.actor + " ") + row.text;
  add(g, "title", {}, [`${row.actor} ${row.text}`, row.key && "key " + row.key, row.sub, row.at, row.fault].filter(Boolean).join("\n"));
  add(g, "rect", { class: "band", x: 3, y: top + 3, width: lanes.width - 6, height: height - 4, rx: 6 });
  if (step) g.dataset.step = step.number;
  if (step?.first) {
    add(g, "circle", { class: "solid", cx: 22, cy: y - 2, r: 11 });
    add(g, "text", { class: "number", x: 22, y: y + 2, "text-anchor": "middle" }, step.number);
  }
  if (ACROSS.has(row.op)) {
    label(g, lanes.width / 2, y + 4, "middle", row.op === "drained" ? "drained: nothing more will arrive" : text, lanes.width - 120);
  } else if ((TO_BROKER.has(row.op) || FROM_BROKER.has(row.op)) && row.actor !== data.broker) {
    drawArrow(g, row, y, lanes, REPLIES[row.op] ? `${row.id ?? ""} ${REPLIES[row.op]}` : text);
  } else {
    drawPoint(g, row, y, lanes, text);
  }
  if (mark) {
    const half = Math.min(mark.words.length * 4.8 + 12, lanes.width / 2);
    const x = ACROSS.has(row.op) ? lanes.width / 2 : lanes.x(row.actor);
    label(g, Math.max(half, Math.min(x, lanes.width - half)), top + height - 9, "middle", mark.words, lanes.width * 0.75, "mark strong");
  }
  return y;
}

function draw() {
  const steps = new Map(), proof = tale?.Proof ?? [];
  tale?.Steps?.forEach((s, i) => s.Events?.forEach((pos, j) => steps.set(pos, { number: i + 1, first: j === 0 })));
  const inStory = (r) => steps.has(r.pos) || (proof.includes(r.pos) && r.op !== "subscribe");
  const chosen = FILTERS.filter((f) => $(f).value);
  // A publish has no subscription and a crash no message, yet both belong in the picture.
  const passes = (r) => r.op === "crash" || r.op === "drained" || chosen.every((f) => r[f] === $(f).value || (f === "sub" && !r.sub));
  const visible = rows.filter((r) => ($("scope").value === "all" || inStory(r)) && passes(r));
  const lanes = layOut(visible);

  $("lanes").replaceChildren();
  $("rows").replaceChildren();
  const behind = add($("rows"), "g");
  const threads = new Map(), turns = new Map();
  const thread = (x, y1, y2) => y1 && add(behind, "line", { class: "thread", x1: x, x2: x, y1, y2 });
  const followed = new Set(visible.filter((r) => chosen.includes("id") || steps.has(r.pos)).map((r) => r.id));
  let top = 0;
  for (const row of visible) {
    const mark = markAt(row.pos);
    const height = ROW + (row.fault ? 14 : 0) + (mark ? 18 : 0);
    const y = drawRow(row, top, height, lanes, steps.get(row.pos), mark);
    top += height;
    if (!row.id || !followed.has(row.id)) continue;
    const turn = JSON.stringify([row.actor, row.id]);
    if (row.op === "deliver") thread(lanes.x(data.broker), threads.get(row.id), y);
    if (row.op === "deliver" || (row.op === "publish" && !threads.has(row.id))) threads.set(row.id, y);
    if (["effect", "ack", "nack"].includes(row.op)) thread(lanes.x(row.actor), turns.get(turn), y);
    if (row.op === "deliver" || (row.op === "effect" && turns.has(turn))) turns.set(turn, y);
    if (row.op === "ack" || row.op === "nack") turns.delete(turn);
  }
  if (!visible.length) label($("rows"), GUTTER, 28, "start", "No event matches.", 400, "aside");
  const height = Math.max(top + 8, 48);
  lanes.names.forEach((name, i) => {
    const x = lanes.at(i);
    behind.prepend(add(behind, "line", { class: "life", x1: x, x2: x, y1: 0, y2: height }));
    add($("lanes"), "rect", { class: "head", x: x - lanes.gap / 2 + 6, y: 8, width: lanes.gap - 12, height: 30, rx: 6 });
    const head = label($("lanes"), x, 28, "middle", name, lanes.gap - 24, "strong");
    head.classList.remove("label");
    add(head, "title", {}, name);
  });
  for (const [svg, h] of [[$("lanes"), 39], [$("rows"), height]]) {
    svg.setAttribute("width", lanes.width);
    svg.setAttribute("height", h);
  }
}

for (const f of FILTERS) {
  add($(f), "option", { value: "" }, "any");
  const values = [...new Set(rows.map((r) => r[f]).filter(Boolean))].sort(new Intl.Collator("en", { numeric: true }).compare);
  for (const value of values) add($(f), "option", { value }, value);
  $(f).onchange = () => {
    if ($(f).value) $("scope").value = "all";
    draw();
  };
}
if ($("case")) {
  data.cases.forEach((c, i) => add($("case"), "option", {}, `${i + 1}. ${c.Headline}`));
  $("case").onchange = () => {
    tale = data.cases[$("case").selectedIndex];
    for (const f of FILTERS) $(f).value = "";
    $("scope").value = "story";
    tell();
    draw();
  };
}
$("scope").onchange = () => {
  draw();
  const shown = $("rows").querySelector(".shown");
  if (shown) $("scroll").scrollTop = shown.getBBox().y - $("scroll").clientHeight / 2;
};
window.onresize = draw;
if (tale) tell();
if (tale && !tale.Steps) $("scope").value = "all";
draw();
