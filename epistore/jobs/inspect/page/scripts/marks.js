// The user's marks. The page only ever shows a mark that the server has saved.

const NO_MARK = { drop: false, start: null, stop: null, task: null };

class Marks {
  saved = {};
  listeners = [];
  queue = Promise.resolve();
  waiting = 0;

  /** `numbers` has the number by which users know the episode at each position. */
  constructor(numbers) {
    this.numbers = numbers;
    this.status = make("span", { id: "status", class: "quiet", role: "status" });
    this.command = make("code", { id: "command" });
    this.failure = make("div", { id: "failure", role: "alert" });
    const copy = button("Copy", () => navigator.clipboard.writeText(this.command.textContent));
    this.node = make("div", {}, this.failure, make("div", { class: "bar" }, this.command, copy, this.status));
    addEventListener("beforeunload", (event) => {
      if (this.waiting) event.preventDefault();
    });
  }

  of(position) {
    return this.saved[position] ?? NO_MARK;
  }

  load() {
    return this.enqueue("The marks could not be read.", () => request("/api/marks"));
  }

  /** Saves the changes that `changesTo(mark)` gives. They wait their turn, so quick keys lose nothing. */
  change(position, changesTo) {
    return this.enqueue(`The change to episode ${this.numbers[position]} was not saved.`, () => {
      const mark = this.of(position);
      return request(`/api/marks/${position}`, {
        method: "PUT",
        headers: { "Content-Type": "application/json" },
        body: JSON.stringify({ ...mark, ...changesTo(mark) }),
      });
    });
  }

  enqueue(failureText, send) {
    this.waiting += 1;
    this.status.textContent = "Saving…";
    this.queue = this.queue.then(async () => {
      try {
        this.accept(await send());
      } catch (error) {
        this.showFailure(`${failureText} ${error.message}`);
      }
      this.waiting -= 1;
      if (!this.waiting) this.status.textContent = this.savedText();
    });
    return this.queue;
  }

  accept({ marks, file, command }) {
    this.saved = marks;
    this.file = file;
    this.command.textContent = command;
    for (const listener of this.listeners) listener();
  }

  /** It stays until it is dismissed, since a later save does not make up for it. */
  showFailure(text) {
    const line = make("p", {}, make("span", {}, text), button("Dismiss", () => line.remove()));
    this.failure.append(line);
  }

  savedText() {
    const marks = Object.values(this.saved);
    if (!marks.length) return this.file ? `Marks will be saved in ${this.file}` : "";
    const dropped = marks.filter((mark) => mark.drop).length;
    return `${dropped} dropped, ${marks.length - dropped} edited · saved in ${this.file}`;
  }
}

function markWords(mark) {
  if (mark.drop) return ["dropped"];
  const words = [];
  if (mark.start !== null || mark.stop !== null) words.push("trimmed");
  if (mark.task !== null) words.push("retitled");
  return words;
}
