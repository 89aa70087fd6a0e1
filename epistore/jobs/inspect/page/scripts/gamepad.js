// A gamepad's sticks and buttons at the cursor.

class Gamepad {
  constructor(episode, buttonNames) {
    this.episode = episode;
    this.sticks = ["j_left", "j_right"].map((name) => ({ name, knob: make("i") }));
    this.buttons = buttonNames.map((name) => ({ name, node: make("span", {}, name) }));
    const stick = ({ name, knob }) => make("div", { class: "stick", title: name }, knob);
    this.node = make("figure", { id: "gamepad" },
      this.sticks.map(stick), make("div", { class: "buttons" }, this.buttons.map(({ node }) => node)));
  }

  /** An axis is stored from 0 to 1, with 0 to the left and up. */
  show(step, values) {
    if (!values) return;
    for (const { name, knob } of this.sticks) {
      knob.style.left = percent(this.value(`${name}_x`, values));
      knob.style.top = percent(this.value(`${name}_y`, values));
    }
    for (const { name, node } of this.buttons) node.classList.toggle("down", this.value(name, values) > 0.5);
  }

  value(column, values) {
    const isIt = ({ field, label }) => field === "action" && label === column;
    return Number(values[this.episode.curves.findIndex(isIt)] ?? this.episode.constants.find(isIt)?.value);
  }
}
