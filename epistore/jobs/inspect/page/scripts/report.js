// The report on the whole dataset: findings, distributions and fields.

/** `open(position, step)` shows an episode. */
function reportPane(summary, data, open) {
  const { findings, overview, distributions, fields, notes } = summary;
  const section = (id, title, ...content) => make("section", { id }, make("h2", {}, title), content);
  const row = (tag, cells) => make("tr", {}, cells.map((cell) => make(tag, {}, typeof cell === "string" ? cell : rounded(cell))));
  return make("main", { id: "report" },
    section("findings", "Findings", findings.length ? findingGroups(findings, data, open) : quiet("None.")),
    section("overview", "All episodes", make("div", { class: "grid" }, overview.map(histogram))),
    section("fields", "Fields",
      make("table", {}, row("th", ["field", "dtype", "shape", "min", "max"]), fields.map((cells) => row("td", cells))),
      notes.map((note) => quiet(note))),
    distributions.length > 0 && section("distributions", "Distributions", distributions.map(distribution)));
}

function findingGroups(findings, data, open) {
  const line = ({ message, position, step }) => {
    if (position === null || !data.has(position)) return make("p", {}, message);
    return button(message, () => open(position, step ?? 0), { class: "link" });
  };
  return [...Map.groupBy(findings, (finding) => finding.kind).values()].map(([first, ...rest]) =>
    make("div", { class: "kind" }, make("div", {}, badge(first.kind, first.severity)), make("div", {},
      line(first),
      rest.length > 0 && make("details", {}, make("summary", { class: "quiet" }, `${rest.length} more`), rest.map(line)),
      first.remedy && quiet(first.remedy))));
}

function distribution({ field, width, dimensions }) {
  const part = dimensions.length < width ? ` (the first ${dimensions.length} of ${width} dimensions)` : "";
  return [make("h3", {}, field, part), make("div", { class: "grid" }, dimensions.map(histogram))];
}

function histogram({ label, min, max, counts }) {
  const bars = counts.map((count, place) => (count ? `M${place} 0v${count}h0.7V0z` : "")).join("");
  return make("figure", { class: "plot histogram" },
    make("figcaption", {}, make("b", {}, label)),
    make("div", { class: "area" }, chart(counts.length, Math.max(1, ...counts), make("path", { class: "state", d: bars }))),
    make("div", { class: "values quiet" }, make("span", {}, rounded(min)), make("span", {}, rounded(max))));
}
