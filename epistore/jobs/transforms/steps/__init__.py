"""The edits that change which steps an episode has, and what its steps are called."""
