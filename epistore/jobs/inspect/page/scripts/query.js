// Which rows of the scores are shown, and in which order.

const COMPARISONS = {
  "<": (value, limit) => value < limit,
  "<=": (value, limit) => value <= limit,
  ">": (value, limit) => value > limit,
  ">=": (value, limit) => value >= limit,
  "=": (value, limit) => value === limit,
};
const NATURAL_ORDER = new Intl.Collator("en", { numeric: true });

/** The positions that meet every term: a comparison such as `length>100`, or a word in any text column. */
function matching(positions, columns, query) {
  const terms = query.toLowerCase().replace(/\s*([<>]=?|=)\s*/g, "$1").split(/\s+/).filter(Boolean);
  const tests = terms.map((term) => comparisonTest(term, columns) ?? wordTest(term, columns));
  return positions.filter((position) => tests.every((test) => test(position)));
}

function comparisonTest(term, columns) {
  const [, title, sign, digits] = term.match(/^(\w+)([<>]=?|=)(.+)$/) ?? [];
  const column = columns.find((own) => own.isNumber && (own.title === title || own.key === title));
  if (!column) return null;
  const limit = Number(digits);
  return (position) => column.value(position) !== null && COMPARISONS[sign](column.value(position), limit);
}

function wordTest(word, columns) {
  const texts = columns.filter((column) => !column.isNumber);
  return (position) => texts.some((column) => column.value(position)?.toLowerCase().includes(word));
}

/** Rows without a value come last, whichever the direction. */
function sorted(positions, column, direction) {
  const values = positions.map(column.value);
  const ranks = column.isNumber ? values : textRanks(values);
  const known = [...positions.keys()].filter((place) => values[place] !== null);
  known.sort((a, b) => direction * (ranks[a] - ranks[b]));
  return known.map((place) => positions[place]).concat(positions.filter((_, place) => values[place] === null));
}

/** Comparing texts is slow, so each distinct one is placed once. */
function textRanks(texts) {
  const distinct = [...new Set(texts)].sort(NATURAL_ORDER.compare);
  const ranks = new Map(distinct.map((text, rank) => [text, rank]));
  return texts.map((text) => ranks.get(text));
}
