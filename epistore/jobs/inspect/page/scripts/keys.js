// The keyboard. One list gives both what the keys do and the line that shows them.

/** Each has the keys as they are shown, their purpose, and what each value of `event.key` does. */
function keyBindings(table, pane) {
  const stepBy = (steps) => (event) => pane.player && pane.stopAt(pane.player.step + steps * (event.shiftKey ? 10 : 1));
  const viewing = [
    ["Space", "play", { " ": () => pane.player?.toggle() }],
    ["← →", "step (Shift: 10)", { ArrowLeft: stepBy(-1), ArrowRight: stepBy(1) }],
    ["Home End", "ends", { Home: stepBy(-Infinity), End: stepBy(Infinity) }],
    ["↑ ↓", "episode", { ArrowUp: () => table.move(-1), ArrowDown: () => table.move(1) }],
    ["− +", "speed", { "-": () => pane.player?.changeSpeed(-1), "+": faster, "=": faster }],
    ["F", "next finding", { f: () => pane.episode && pane.nextFinding() }],
    ["/", "filter", { "/": () => table.query.select() }],
  ];
  const marking = [
    ["D", "drop or keep", { d: onceOpen(() => pane.toggleDrop()) }],
    ["I O", "start, end here", { i: onceOpen(() => pane.startHere()), o: onceOpen(() => pane.endHere()) }],
    ["T", "retitle", { t: onceOpen(() => pane.episode && pane.task.select()) }],
    ["R", "reset", { r: onceOpen(() => pane.reset()) }],
  ];
  return pane.marks ? [...viewing, ...marking] : viewing;

  function faster() {
    pane.player?.changeSpeed(1);
  }

  /** A key that is pressed while an episode loads is meant for that episode. */
  function onceOpen(act) {
    return (event) => event.repeat || pane.opening.then(act);
  }
}

function listenToKeys(bindings, isActive) {
  const actions = new Map(bindings.flatMap(([, , own]) => Object.entries(own)));
  addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (!isActive() || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    if (target.matches("input:not([type=range]), select")) {
      if (key === "Enter" || key === "Escape") target.blur();
      return;
    }
    if (key === " " && target.matches("button")) return; // reached with Tab
    const act = actions.get(key) ?? actions.get(key.toLowerCase());
    if (!act) return;
    event.preventDefault();
    act(event);
  });
}

function keyLegend(bindings) {
  return make("div", { id: "keys" }, bindings.map(([keys, purpose]) =>
    make("span", {}, keys.split(" ").map((key) => make("kbd", {}, key)), ` ${purpose}`)));
}
