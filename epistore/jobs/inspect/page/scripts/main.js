// Puts the page together.

async function start() {
  const embedded = document.getElementById("data");
  const data = embedded ? new EmbeddedData(JSON.parse(embedded.textContent)) : new ServedData();
  const summary = await data.summary();
  const marks = data.hasMarks ? new Marks(summary.scores.episode) : null;
  await marks?.load();

  const pane = new EpisodePane(summary, data, marks);
  const table = new Table(summary, data, marks, (position, step) => pane.open(position, step));
  const bindings = keyBindings(table, pane);
  const review = make("main", { id: "review" }, table.node, pane.node, keyLegend(bindings));
  const report = reportPane(summary, data, (position, step) => {
    showTab(review);
    table.select(position, step);
  });
  const count = summary.found > 0 && badge(summary.found.toLocaleString("en"), summary.findings[0].severity);
  const tabs = new Map([
    [review, button("Episodes", () => showTab(review), { role: "tab" })],
    [report, button(["Report ", count], () => showTab(report), { role: "tab" })],
  ]);

  function showTab(chosen) {
    pane.player?.pause();
    for (const [tab, label] of tabs) {
      tab.hidden = tab !== chosen;
      label.setAttribute("aria-selected", tab === chosen);
    }
  }

  document.title = `${summary.title} · epistore`;
  const header = make("header", { class: "bar" }, make("h1", { title: summary.title }, summary.title),
    make("span", { class: "quiet facts" }, summary.facts.join(" · ")), make("nav", { role: "tablist" }, [...tabs.values()]));
  fill(document.body, header, review, report, marks && make("footer", {}, marks.node));
  showTab(review);
  listenToKeys(bindings, () => !review.hidden);
  table.select(data.positions?.[0] ?? 0);
}

start().catch((error) => fill(document.body, make("p", { class: "notice error" }, error.message)));
