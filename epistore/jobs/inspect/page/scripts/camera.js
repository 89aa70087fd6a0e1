// One camera of the player, with the frames that come next loaded ahead.

const LEAST_SIDE = 320; // smaller frames are enlarged

class Camera {
  constructor(data, episode, number) {
    Object.assign(this, { data, episode, number });
    const { name, size: [height, width] } = episode.cameras[number];
    this.name = name;
    this.frames = new Prefetcher((step) => this.load(step), (step) => this.paint(step));
    this.caption = make("figcaption", {}, name);
    this.canvas = make("canvas", { width, height, role: "img", "aria-label": name });
    const zoom = Math.max(1, LEAST_SIDE / Math.max(height, width));
    this.canvas.classList.toggle("enlarged", zoom > 2);
    this.node = make("figure", { class: "camera" }, this.canvas, this.caption);
    this.node.style.width = `${width * zoom}px`;
  }

  async load(step) {
    return createImageBitmap(await this.data.picture(this.episode, this.number, step));
  }

  isReady(step) {
    return this.frames.get(this.data.frameStep(this.episode, step)) !== undefined;
  }

  /** `steps` has the step to show, and then those that will follow. */
  show(steps) {
    [this.cursor] = steps;
    this.frames.want([...new Set(steps.map((step) => this.data.frameStep(this.episode, step)))]);
    this.paint(this.frames.wanted[0]);
  }

  close() {
    this.frames.want([]);
  }

  /** While the user drags, a frame that comes late is better than none. The caption tells its step. */
  paint(step) {
    const frame = this.frames.get(step);
    const isAhead = this.frames.wanted.indexOf(step) > 0;
    if (frame && !isAhead && this.painted !== this.frames.wanted[0]) {
      const { width, height } = this.canvas;
      const pen = this.canvas.getContext("2d");
      this.error = frame instanceof Error ? frame : null;
      if (this.error) pen.clearRect(0, 0, width, height);
      else pen.drawImage(frame, 0, 0, width, height);
      this.painted = step;
    }
    this.caption.textContent = this.name + this.remark();
  }

  remark() {
    if (this.painted === undefined) return ", loading";
    if (this.error) return `: ${this.error.message}`;
    return this.painted === this.cursor ? "" : `, step ${stepNumber(this.episode, this.painted)}`;
  }
}
