// The curves of an episode, each with its exact value at the cursor.

const LEVELS = 1000; // as in curves.py

class Plots {
  readouts = new Map(); // by the place of the curve
  cursors = [];

  constructor(episode, seek) {
    Object.assign(this, { episode, seek });
    const { curves } = episode;
    const followers = new Set(curves.map((curve) => curve.follower));
    const groups = new Map();
    curves.forEach((curve, place) => {
      if (followers.has(place)) return;
      const places = curve.follower === null ? [place] : [place, curve.follower];
      const isOneNumber = curve.label === "";
      const key = isOneNumber && curve.role !== "action" ? null : curve.field;
      if (!groups.has(key)) groups.set(key, []);
      groups.get(key).push(places);
    });
    const named = [...groups].filter(([field]) => field !== null);
    this.node = make("div", { id: "plots" },
      named.map(([field, plots]) => this.group(this.legend(field, plots), plots)),
      groups.has(null) && this.group("Other fields", groups.get(null)),
      constantsList(episode.constants),
      episode.left_out > 0 && quiet(`The page leaves out ${counted(episode.left_out, "more dimension")}.`));
  }

  /** `values` has a text for each curve, and is missing while they load. */
  show(step, values) {
    const left = percent((step + 0.5) / this.episode.steps);
    for (const cursor of this.cursors) cursor.style.left = left;
    for (const [place, readout] of this.readouts) readout.data = values?.[place] ?? "…";
  }

  legend(field, plots) {
    const { curves } = this.episode;
    const under = new Set(plots.filter((places) => places.length > 1).map((places) => curves[places[1]].field));
    if (!under.size) return field;
    return [make("span", { class: "action" }, field), " over ", make("span", { class: "state" }, [...under].join(", "))];
  }

  group(title, plots) {
    return [make("h3", {}, title), make("div", { class: "grid" }, plots.map((places) => this.plot(places)))];
  }

  plot(places) {
    const curves = places.map((place) => this.episode.curves[place]);
    const [{ field, label, lows }] = curves;
    const min = Math.min(...curves.map((curve) => curve.min));
    const max = Math.max(...curves.map((curve) => curve.max));
    const caption = make("figcaption", {}, make("b", { title: `${field} ${label}` }, label || field),
      lows.length > 0 && make("small", {}, `${rounded(min, 3)} to ${rounded(max, 3)}`));
    const values = make("div", { class: "values" }, places.map((place) => this.readout(place)));
    if (!lows.length) return make("figure", { class: "plot text" }, caption, values);

    const cursor = make("div", { class: "cursor" });
    this.cursors.push(cursor);
    const paths = curves.toReversed().map((curve) => curvePaths(curve, min, max));
    const onpointer = (event) => {
      const box = area.getBoundingClientRect();
      if (event.buttons === 1) this.seek(Math.floor(((event.clientX - box.left) / box.width) * this.episode.steps));
    };
    const area = make("div", { class: "area", onpointerdown: onpointer, onpointermove: onpointer },
      chart(lows.length, LEVELS, paths), make("div", { class: "cut before" }), make("div", { class: "cut after" }), cursor);
    return make("figure", { class: "plot" }, caption, area, values);
  }

  readout(place) {
    const curve = this.episode.curves[place];
    const text = document.createTextNode("");
    this.readouts.set(place, text);
    return make("span", { class: curveColour(curve), title: `${curve.field} ${curve.label}`.trim() }, text);
  }
}

const curveColour = (curve) => (curve.role === "action" ? "action" : "state");

/** A band between the lows and the highs on the scale `min` to `max`, and a red bar where it is not finite. */
function curvePaths(curve, min, max) {
  const range = max / 2 - min / 2; // halves cannot overflow
  const base = range ? (LEVELS * (curve.min / 2 - min / 2)) / range : LEVELS / 2;
  const scale = range ? (curve.max / 2 - curve.min / 2) / range : 0;
  const point = (levels) => (place) => `${place + 0.5} ${Math.round(LEVELS - base - scale * levels[place])}`;
  const runs = [[]];
  let gaps = "";
  curve.lows.forEach((low, place) => {
    if (low !== null) {
      runs.at(-1).push(place);
    } else {
      gaps += `M${place} 0h1v${LEVELS}h-1z`;
      runs.push([]);
    }
  });
  const outline = (run) => [...run.map(point(curve.highs)), ...run.toReversed().map(point(curve.lows))];
  const band = runs.filter((run) => run.length).map((run) => `M${outline(run).join("L")}z`).join("");
  return [make("path", { class: curveColour(curve), d: band }), gaps !== "" && make("path", { class: "gap", d: gaps })];
}

/** For each field, its constant dimensions, grouped by their value. */
function constantsList(constants) {
  if (!constants.length) return null;
  const rows = [...Map.groupBy(constants, (constant) => constant.field)].map(([field, own]) => {
    const byValue = [...Map.groupBy(own, (constant) => constant.value)].map(([value, equal]) => {
      const labels = equal.map((constant) => constant.label).join(", ");
      return make("span", { class: "constant" }, labels && `${labels} = `, make("b", {}, value), " ");
    });
    return make("tr", {}, make("td", {}, field), make("td", {}, byValue));
  });
  return [make("h3", {}, `Constant in this episode (${constants.length})`), make("table", { id: "constants" }, rows)];
}
