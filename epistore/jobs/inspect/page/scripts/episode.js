// The selected episode: its title, its marks, its findings, and its player or its messages.

class EpisodePane {
  node = make("section", { id: "episode" });
  episode = null;
  player = null;

  constructor(summary, data, marks) {
    Object.assign(this, { summary, data, marks });
    this.node.addEventListener("click", ({ target }) => {
      if (target.closest(".camera")) this.toggleZoom();
    });
    marks?.listeners.push(() => this.showMark());
  }

  open(position, step) {
    const wasPlaying = this.player?.isPlaying;
    this.player?.close();
    this.episode = this.player = null;
    this.position = position;
    this.node.setAttribute("aria-busy", true);
    this.data.episode(position).catch((error) => error).then((episode) => {
      if (position !== this.position || this.episode) return; // the user has moved on
      this.node.setAttribute("aria-busy", false);
      if (episode instanceof Error) return fill(this.node, make("p", { class: "notice" }, episode.message));
      this.show(episode);
      this.player?.seek(step);
      if (wasPlaying) this.player?.toggle();
    });
  }

  show(episode) {
    this.episode = episode;
    const isPlayable = episode.steps > 0 && !episode.messages.length;
    if (isPlayable) this.player = new Player(this.data, episode, this.summary.buttons);
    const { nouns } = this.summary;
    const facts = [episode.name, counted(episode.steps, nouns.step), ...episode.splits];
    if (episode.ending !== "unknown") facts.push(episode.ending);
    fill(this.node,
      make("div", { class: "bar" }, make("h2", {}, `${nouns.episode} ${episode.index}`),
        make("span", { class: "quiet facts" }, facts.join(" · ")), this.marks && this.markButtons()),
      this.marks ? this.taskInput() : make("p", { class: "task" }, episode.task),
      make("div", { class: "findings" }, episode.findings.map((finding) => this.findingLine(finding))),
      this.player?.node ?? conversation(episode));
    this.showMark();
  }

  findingLine({ kind, severity, message, step }) {
    const words = [badge(kind, severity), " ", message];
    if (step === null || !this.player) return make("p", {}, words);
    return button(words, () => this.stopAt(step), { class: "link" });
  }

  /** Gives the cameras their full size, in place of the curves. */
  toggleZoom() {
    if (this.player?.cameras.length) this.node.classList.toggle("zoomed");
  }

  stopAt(step) {
    this.player.pause();
    this.player.seek(step);
  }

  nextFinding() {
    if (!this.player) return;
    const steps = this.episode.findings.map(({ step }) => step).filter((step) => step !== null);
    steps.sort((a, b) => a - b);
    if (steps.length) this.stopAt(steps.find((step) => step > this.player.step) ?? steps[0]);
  }

  markButtons() {
    this.kept = make("span", { id: "kept", class: "quiet" });
    this.dropButton = button("", () => this.toggleDrop());
    return [
      this.kept,
      this.player && button("Start here", () => this.startHere()),
      this.player && button("End here", () => this.endHere()),
      button("Retitle", () => this.retitle()),
      button("Reset", () => this.reset()),
      this.dropButton,
    ];
  }

  taskInput() {
    const { episode } = this;
    const onchange = ({ target }) => {
      const text = target.value.trim();
      const isAsRecorded = text === "" || text === episode.task;
      this.marks.change(episode.position, () => ({ task: isAsRecorded ? null : text })).then(() => this.showMark());
    };
    const onkeydown = (event) => {
      if (event.key === "Escape") this.task.value = this.shownTask();
    };
    this.task = make("input", { class: "task", "aria-label": "Task", placeholder: "No task", onchange, onkeydown });
    return this.task;
  }

  retitle() {
    if (this.episode) this.task.select();
  }

  shownTask() {
    return this.marks.of(this.position).task ?? this.episode.task ?? "";
  }

  showMark() {
    const { episode } = this;
    if (!episode || !this.marks) return;
    const mark = this.marks.of(episode.position);
    this.node.classList.toggle("dropped", mark.drop);
    this.dropButton.textContent = mark.drop ? "Keep" : "Drop";
    if (document.activeElement !== this.task) this.task.value = this.shownTask();
    this.player?.showCut(mark);
    const [first, last] = [mark.start ?? 0, (mark.stop ?? episode.steps) - 1].map((step) => stepNumber(episode, step));
    const cut = markWords(mark).includes("trimmed") ? `Keeps steps ${first} to ${last}` : "";
    this.kept.textContent = mark.drop ? "Dropped" : cut;
  }

  /** It needs no more than the position, so it works while the episode still loads. */
  toggleDrop() {
    this.marks.change(this.position, (mark) => ({ drop: !mark.drop }));
  }

  reset() {
    this.marks.change(this.position, () => NO_MARK);
  }

  /** The step at the cursor is kept, as it is by `endHere`. */
  startHere() {
    if (!this.player) return;
    const start = this.player.step || null;
    this.marks.change(this.position, () => ({ start }));
  }

  endHere() {
    if (!this.player) return;
    const { step, last } = this.player;
    this.marks.change(this.position, () => ({ stop: step === last ? null : step + 1 }));
  }
}
