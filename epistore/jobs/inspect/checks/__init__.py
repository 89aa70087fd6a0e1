"""The checks of `inspect`. docs/findings.md gives each rule."""
