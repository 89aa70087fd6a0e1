// A conversation's messages, with those in the loss set apart.

function conversation({ messages, left_out }) {
  return make("div", { id: "messages" }, messages.map(message),
    left_out > 0 && quiet(`The page leaves out ${counted(left_out, "more message")}.`));
}

function message({ role, content, tokens, trained }) {
  const count = trained.reduce((sum, [start, stop]) => sum + stop - start, 0);
  const head = [make("b", {}, role), ` ${counted(tokens, "token")}`];
  if (!count) return make("article", {}, make("small", {}, head), make("pre", {}, content));
  const spans = trained.map(([start, stop]) => `${start} to ${stop - 1}`).join(", ");
  const isWhole = count === tokens;
  return make("article", { class: isWhole ? "trained" : "trained partly" },
    make("small", {}, head, isWhole ? ", all trained" : `, ${count} trained (${spans})`), make("pre", {}, content));
}
