// The table of scores. Only the rows in sight exist as elements.

const ROW_HEIGHT = 28; // pixels, as in page.css
const NUMBER_COLUMNS = [
  { key: "length", title: "length" },
  { key: "return", title: "return" },
  { key: "success", title: "success" },
  { key: "idle_share", title: "idle", digits: 2 },
  { key: "smoothness", title: "smooth", digits: 2 },
  { key: "lag", title: "lag" },
];

class Table {
  order = [];
  selected = null;
  direction = 1;

  constructor({ scores, severities }, data, marks, onSelect) {
    Object.assign(this, { scores, severities, data, marks, onSelect });
    this.columns = this.makeColumns();
    this.sortedBy = this.columns[0];
    this.all = [...scores.episode.keys()];
    this.subsets = this.makeSubsets();

    const placeholder = "Filter: words, or length>100";
    const oninput = () => this.filter();
    this.query = make("input", { type: "search", placeholder, "aria-label": "Filter", oninput });
    this.subset = make("select", { "aria-label": "Show", oninput, onchange: () => this.subset.blur() },
      Object.keys(this.subsets).map((name) => make("option", {}, name)));
    this.count = make("span", { id: "count", class: "quiet" });
    this.head = make("div", { class: "row head", role: "row" });
    this.body = make("div", { class: "rows", role: "rowgroup" });
    this.scroller = make("div", { class: "scroller", role: "grid", onscroll: () => this.draw() }, this.head, this.body);
    this.scroller.style.setProperty("--columns", this.columns.map((column) => column.width).join(" "));
    this.node = make("section", { id: "table" },
      make("div", { class: "bar" }, this.query, this.subset, this.count), this.scroller);
    this.node.style.setProperty("--column-count", this.columns.length);

    new ResizeObserver(() => this.draw()).observe(this.scroller);
    marks?.listeners.push(() => this.draw());
    this.drawHead();
    this.filter();
  }

  /** Columns in which no episode has a value are left out, and so is a split that all share. */
  makeColumns() {
    const { scores, marks } = this;
    const number = (column) => ({
      ...column, isNumber: true, width: `${Math.max(column.title.length, 3) + 2.5}ch`,
      value: (position) => scores[column.key][position],
    });
    const text = (key, width, value = (position) => scores[key][position]) => ({ key, title: key, width, value });
    const hasValues = (column) => scores[column.key].some((value) => value !== null);
    const numberIn = (name) => Number(name.match(/^episode_(\d+)$/)?.[1]);
    const hasOwnNames = scores.name.some((name, position) => numberIn(name) !== scores.episode[position]);
    const task = text("task", "minmax(14ch, 2fr)", (position) => marks?.of(position).task ?? scores.task[position]);
    return [
      number({ key: "episode", title: "episode" }),
      marks && text("mark", "9ch", (position) => markWords(marks.of(position)).join(" ") || null),
      ...[text("findings", "minmax(15ch, 1fr)")].filter(hasValues),
      ...NUMBER_COLUMNS.map(number).filter(hasValues),
      new Set(scores.split).size > 1 && text("split", "6ch"),
      hasValues(task) && task,
      hasOwnNames && text("name", "minmax(12ch, 1fr)"),
    ].filter(Boolean);
  }

  makeSubsets() {
    const { scores, marks, data } = this;
    const subsets = { All: () => true, "With findings": (position) => scores.findings[position] !== null };
    if (!marks) return { ...subsets, "In this file": data.has };
    return {
      ...subsets,
      Marked: (position) => position in marks.saved,
      Kept: (position) => !marks.of(position).drop,
    };
  }

  sortBy(column) {
    this.direction = column === this.sortedBy ? -this.direction : 1;
    this.sortedBy = column;
    this.all = sorted([...this.scores.episode.keys()], column, this.direction);
    this.drawHead();
    this.filter();
  }

  filter() {
    this.order = matching(this.all.filter(this.subsets[this.subset.value]), this.columns, this.query.value);
    this.count.textContent = `${this.order.length.toLocaleString("en")} of ${this.all.length.toLocaleString("en")}`;
    this.body.style.height = `${this.order.length * ROW_HEIGHT}px`;
    this.scroller.scrollTop = 0;
    this.draw();
  }

  select(position, step = 0) {
    this.selected = position;
    const top = this.order.indexOf(position) * ROW_HEIGHT;
    const room = this.scroller.clientHeight - 2 * ROW_HEIGHT;
    if (top >= 0) this.scroller.scrollTop = clamp(this.scroller.scrollTop, top - room, top);
    this.draw();
    this.onSelect(position, step);
  }

  /** Selects the next (1) or previous (-1) row that can be played. */
  move(direction) {
    const playable = this.order.filter(this.data.has);
    const place = playable.indexOf(this.selected);
    const position = playable[place < 0 ? 0 : place + direction];
    if (position !== undefined) this.select(position);
  }

  drawHead() {
    fill(this.head, this.columns.map((column) => {
      const sort = this.direction > 0 ? "ascending" : "descending";
      return button(column.title, () => this.sortBy(column), {
        class: column.isNumber ? "number" : "", role: "columnheader",
        "aria-sort": column === this.sortedBy ? sort : "none",
      });
    }));
  }

  draw() {
    const first = Math.max(0, Math.floor(this.scroller.scrollTop / ROW_HEIGHT) - 5);
    const count = Math.ceil(this.scroller.clientHeight / ROW_HEIGHT) + 10;
    this.body.style.paddingTop = `${first * ROW_HEIGHT}px`;
    fill(this.body, this.order.slice(first, first + count).map((position) => this.row(position)));
  }

  row(position) {
    const attributes = { class: "row", role: "row", "aria-selected": position === this.selected };
    const row = make("div", { ...attributes, onclick: () => this.select(position) },
      this.columns.map((column) => this.cell(column, column.value(position))));
    row.classList.toggle("dropped", this.marks?.of(position).drop ?? false);
    row.classList.toggle("absent", !this.data.has(position));
    return row;
  }

  cell({ key, isNumber, digits }, value) {
    let content = value;
    if (value !== null && key === "findings") {
      content = value.split(" ").map((kind) => badge(kind, this.severities[kind]));
    } else if (value !== null && isNumber) {
      content = digits ? value.toFixed(digits) : rounded(value);
    }
    return make("span", { class: isNumber ? "number" : key, role: "gridcell", title: value ?? "" }, content);
  }
}
