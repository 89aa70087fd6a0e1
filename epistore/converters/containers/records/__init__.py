"""Files that hold a series of byte strings, and the `tf.Example` messages that those usually are."""
