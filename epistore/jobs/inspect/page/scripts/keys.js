// The keyboard. One list gives both what the keys do and the line that shows them.

/** Each has the keys as they are shown, their purpose, and what each value of `event.key` does. */
function keyBindings(table, pane) {
  const stepBy = (steps) => (event) => {
    if (pane.player) pane.stopAt(pane.player.step + (event.shiftKey ? 10 * steps : steps));
  };
  const once = (act) => (event) => {
    if (!event.repeat) act(); // not while the key is held
  };
  const faster = () => pane.player?.changeSpeed(1);
  const viewing = [
    ["Space", "play", { " ": () => pane.player?.toggle() }],
    ["← →", "step (Shift: 10)", { ArrowLeft: stepBy(-1), ArrowRight: stepBy(1) }],
    ["Home End", "ends", { Home: stepBy(-Infinity), End: stepBy(Infinity) }],
    ["↑ ↓", "episode", { ArrowUp: () => table.move(-1), ArrowDown: () => table.move(1) }],
    ["− +", "speed", { "-": () => pane.player?.changeSpeed(-1), "+": faster, "=": faster }],
    ["Z", "full size", { z: () => pane.toggleZoom() }],
    ["F", "next finding", { f: () => pane.nextFinding() }],
    ["/", "filter", { "/": () => table.query.select() }],
  ];
  const marking = [
    ["D", "drop or keep", { d: once(() => pane.toggleDrop()) }],
    ["I O", "start, end here", { i: once(() => pane.startHere()), o: once(() => pane.endHere()) }],
    ["T", "retitle", { t: once(() => pane.retitle()) }],
    ["R", "reset", { r: once(() => pane.reset()) }],
  ];
  return pane.marks ? [...viewing, ...marking] : viewing;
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
