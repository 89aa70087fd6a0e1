"use strict";
// Text from the data only ever becomes a text node.
const data = JSON.parse(document.getElementById("data").textContent);

function make(tag, attributes, ...children) {
  const drawn = tag === "svg" || tag === "path";
  const node = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(2));
  return node;
}

const number = (value) => (value === null ? "–" : String(Number(value.toPrecision(4))));
const chart = (...paths) => make("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" }, paths);
const between = (...texts) => make("small", { class: "between" }, texts.map((text) => make("span", {}, text)));

function histogram({ label, min, max, counts }) {
  const most = Math.max(1, ...counts), width = 1 / counts.length;
  const bars = counts.map((count, i) => (count ? `M${i * width} 1v${-count / most}h${0.7 * width}V1z` : ""));
  return make("figure", {}, make("figcaption", {}, label), chart(make("path", { d: bars.join("") })),
    between(number(min), number(max)));
}

function curve({ field, label, lows, highs }) {
  const known = [...lows, ...highs].filter((value) => value !== null);
  const min = Math.min(...known), max = Math.max(...known);
  const point = (value, i) => `${i / Math.max(1, lows.length - 1)} ${max > min ? (max - value) / (max - min) : 0.5}`;
  let outline = "", run = [];
  for (let i = 0; i <= lows.length; i++) {  // a value that is not finite leaves a gap
    if (lows[i] != null && highs[i] != null) run.push(i);
    else if (run.length) {
      outline += `M${[...run.map((j) => point(highs[j], j)), ...run.reverse().map((j) => point(lows[j], j))].join("L")}z`;
      run = [];
    }
  }
  const cursor = make("path", { class: "cursor" }), value = make("b", {});
  const node = make("figure", {}, make("figcaption", {}, make("span", {}, `${field} ${label}`), value),
    chart(make("path", { d: outline }), cursor));
  return {
    node,
    show(step, steps) {
      const i = Math.floor((step * lows.length) / steps);
      cursor.setAttribute("d", `M${step / Math.max(1, steps - 1)} 0V1`);
      value.textContent = (lows[i] === highs[i] ? "" : "≤ ") + number(highs[i]);
    },
  };
}

function player(episode) {
  const about = make("p", { class: "quiet" },
    [`${episode.steps} steps`, episode.ending === "unknown" ? "" : episode.ending, ...episode.splits, episode.task]
      .filter(Boolean).join(" · "));
  if (episode.messages.length || !episode.steps) {
    return [about, episode.messages.map((m) => [
      make("small", {}, `${m.role}, ${m.tokens} tokens${m.trained ? ", trained" : ""}`),
      make("pre", { class: m.trained ? "trained" : "" }, m.content)])].flat(2);
  }
  const slider = make("input", { type: "range", min: 0, max: episode.steps - 1, value: 0, "aria-label": "Step" });
  const shown = make("output", {}), curves = episode.curves.map(curve);
  const films = episode.cameras.map(({ name }) => make("figure", {}, make("figcaption", {}), make("img", { alt: name })));
  slider.oninput = () => {
    const step = Number(slider.value), shot = episode.shots.findLastIndex((taken) => taken <= step);
    shown.textContent = `step ${step}`;
    curves.forEach((own) => own.show(step, episode.steps));
    episode.cameras.forEach(({ name, frames }, i) => {
      films[i].firstChild.textContent = `${name}, step ${episode.shots[shot]}`;
      films[i].lastChild.src = `data:image/jpeg;base64,${frames[shot]}`;
    });
  };
  slider.oninput();
  const isAction = (_, i) => ["action", "reward"].includes(episode.curves[i].field);
  const nodes = curves.map((own) => own.node), others = nodes.filter((node, i) => !isAction(node, i));
  return [about, make("div", { class: "controls" }, slider, shown),
    make("div", { class: "player" }, make("div", { class: "films" }, films), make("div", { class: "grid" }, nodes.filter(isAction))),
    others.length ? make("details", {}, make("summary", {}, "Observations"), make("div", { class: "grid" }, others)) : "",
    curves.length < episode.dimensions ? make("small", {}, `${curves.length} of ${episode.dimensions} dimensions are shown.`) : ""];
}

function episodes() {
  const stage = make("div", {});
  const menu = make("select", { "aria-label": "Episode" },
    data.episodes.map((episode) => make("option", {}, `Episode ${episode.index} (${episode.name})`)));
  menu.onchange = () => stage.replaceChildren(...player(data.episodes[menu.selectedIndex]));
  menu.onchange();
  return [menu, stage];
}

function findings() {
  const kinds = [...new Set(data.findings.map((finding) => finding.kind))];
  return kinds.length ? kinds.map((kind) => {
    const [first, ...rest] = data.findings.filter((finding) => finding.kind === kind);
    const head = [make("b", { class: first.severity }, kind), " ", first.message, " ", first.remedy ?? ""];
    return !rest.length ? make("p", {}, head) : make("details", {},
      make("summary", {}, head, make("span", { class: "quiet" }, ` And ${rest.length} more.`)),
      make("ul", {}, rest.map((finding) => make("li", {}, finding.message))));
  }) : [make("p", {}, "None.")];
}

const section = (id, title, ...content) => make("section", { id }, make("h2", {}, title), ...content);
const row = (tag, cells) => make("tr", {}, cells.map((cell) => make(tag, {}, typeof cell === "string" ? cell : number(cell))));

document.title = `${data.title} · epistore`;
document.body.append(
  make("h1", {}, data.title),
  make("p", { class: "quiet" }, [data.summary, ...data.splits.map((split) => split.join(" "))].join(" · ")),
  section("findings", "Findings", findings()),
  section("episodes", "Episodes", episodes()),
  section("overview", "All episodes", make("div", { class: "grid wide" }, data.overview.map(histogram))),
  !data.distributions.length ? "" : section("distributions", "Distributions", data.distributions.map(({ field, width, dimensions }) =>
    make("details", { open: "" },
      make("summary", {}, field, dimensions.length < width ? ` (the first ${dimensions.length} of ${width} dimensions)` : ""),
      make("div", { class: "grid" }, dimensions.map(histogram))))),
  section("fields", "Fields", make("table", {}, row("th", ["field", "dtype", "shape", "min", "max"]),
    data.fields.map((cells) => row("td", cells))), data.notes.map((note) => make("p", { class: "quiet" }, note))),
);
