"""Each module measures epistore beside a baseline, in one run. docs/performance.md has the figures."""
