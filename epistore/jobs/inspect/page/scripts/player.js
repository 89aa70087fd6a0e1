// Playing one episode: the clock, the timeline, and the parts that follow the cursor.

const USUAL_FPS = 20; // for data that states none
const SPEEDS = [0.25, 0.5, 1, 2, 4, 8];
const MOST_FRAME_RATE = 60; // above it, steps are skipped
const FRAMES_AHEAD = 24;
const MOST_CATCH_UP = 250; // milliseconds, after waiting for frames

/** The number by which messages and edits files know a step, whatever flags have cut. */
function stepNumber({ first_step, stride }, step) {
  return first_step + Math.floor(step * stride * (1 + 1e-14));
}

class Player {
  static speed = 1; // kept from one episode to the next
  step = 0;
  isPlaying = false;

  constructor(data, episode, buttonNames) {
    Object.assign(this, { data, episode });
    this.last = episode.steps - 1;
    this.pages = new Prefetcher((start) => data.values(episode, start), () => this.showValues());
    this.cameras = episode.cameras.map((_, number) => new Camera(data, episode, number));
    const plots = new Plots(episode, (step) => this.seek(step));
    const gamepad = buttonNames && new Gamepad(episode, buttonNames);
    this.readers = gamepad ? [plots, gamepad] : [plots];
    this.trouble = make("p", { class: "error" });

    const screens = make("div", { id: "screens" }, this.cameras.map((camera) => camera.node), gamepad?.node ?? null);
    const stage = make("div", { id: "stage" }, screens, plots.node);
    this.node = make("div", { id: "player" }, this.makeControls(), this.trouble, stage);
    this.seek(0);
  }

  makeControls() {
    const { steps, findings } = this.episode;
    const oninput = () => this.seek(Number(this.slider.value));
    this.slider = make("input", { type: "range", min: 0, max: this.last, "aria-label": "Step", oninput });
    const ticks = findings.filter(({ step }) => step !== null).map(({ step, severity }) => {
      const tick = make("div", { class: `tick ${severity}` });
      tick.style.left = percent((step + 0.5) / steps);
      return tick;
    });
    this.cursor = make("div", { class: "cursor" });
    this.playButton = button("Play", () => this.toggle(), { class: "primary" });
    this.speedButton = button("", () => this.setSpeed(SPEEDS[(SPEEDS.indexOf(Player.speed) + 1) % SPEEDS.length]));
    this.clock = make("output");
    this.setSpeed(Player.speed);
    const timeline = make("div", { class: "timeline" },
      make("div", { class: "cut before" }), make("div", { class: "cut after" }), ticks, this.cursor, this.slider);
    return make("div", { class: "bar" }, this.playButton, timeline, this.clock, this.speedButton);
  }

  get rate() {
    return (this.episode.fps ?? USUAL_FPS) * Player.speed;
  }

  setSpeed(speed) {
    Player.speed = speed;
    const fps = this.episode.fps ? `${rounded(this.episode.fps)} fps` : `${USUAL_FPS} fps (assumed)`;
    this.speedButton.textContent = `${speed}× ${fps}`;
  }

  changeSpeed(change) {
    this.setSpeed(SPEEDS[SPEEDS.indexOf(Player.speed) + change] ?? Player.speed);
  }

  /** Shades the steps that a mark cuts off. */
  showCut({ start, stop }) {
    const { steps } = this.episode;
    this.node.style.setProperty("--before", percent((start ?? 0) / steps));
    this.node.style.setProperty("--after", percent(1 - (stop ?? steps) / steps));
  }

  seek(wanted) {
    const { episode } = this;
    const step = this.data.nearestStep(episode, clamp(wanted, 0, this.last), wanted > this.step);
    this.step = step;
    this.slider.value = step;
    this.cursor.style.left = percent((step + 0.5) / episode.steps);
    const time = episode.fps ? ` · ${(step / episode.fps).toFixed(2)} s` : "";
    this.clock.textContent = `step ${stepNumber(episode, step)}${time}`;

    const coming = [step];
    while (coming.length < FRAMES_AHEAD && coming.at(-1) < this.last) coming.push(this.after(coming.at(-1)));
    this.pages.want([...new Set(coming.map((own) => this.pageOf(own)))]);
    for (const camera of this.cameras) camera.show(coming);
    this.showValues();
  }

  /** The step that playback shows next. */
  after(step) {
    const stride = Math.max(1, Math.round(this.rate / MOST_FRAME_RATE));
    return this.data.nearestStep(this.episode, Math.min(step + stride, this.last), true);
  }

  pageOf(step) {
    return step - (step % this.episode.page);
  }

  showValues() {
    const page = this.pages.get(this.pageOf(this.step));
    this.trouble.textContent = page instanceof Error ? page.message : "";
    for (const reader of this.readers) reader.show(this.step, page?.[this.step]);
  }

  toggle() {
    if (this.isPlaying) return this.pause();
    if (this.step === this.last) this.seek(0);
    this.isPlaying = true;
    this.playButton.textContent = "Pause";
    this.shownSince = performance.now();
    this.advance();
  }

  pause() {
    this.isPlaying = false;
    this.playButton.textContent = "Play";
    cancelAnimationFrame(this.animation);
  }

  /** Goes to the last step that is due. It waits for frames, so that cameras and curves stay together. */
  advance() {
    const now = performance.now();
    let step = this.step;
    while (step < this.last) {
      const next = this.after(step);
      const due = this.shownSince + (1000 * (next - step)) / this.rate;
      if (due > now || !this.cameras.every((camera) => camera.isReady(next))) break;
      this.shownSince = Math.max(due, now - MOST_CATCH_UP);
      step = next;
    }
    if (step !== this.step) this.seek(step);
    if (step === this.last) this.pause();
    else this.animation = requestAnimationFrame(() => this.advance());
  }

  close() {
    this.pause();
    this.pages.want([]);
    for (const camera of this.cameras) camera.close();
  }
}
