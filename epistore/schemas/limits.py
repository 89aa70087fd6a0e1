"""Limits on input, far above real data. docs/limits.md lists them for users."""

MAX_NESTING = 32  # levels of groups, dicts or lists
MAX_FIELDS = 4096  # arrays in one episode
MAX_NAME_BYTES = 200  # one level of a field's name, as it is written to disk
MAX_ROW_BYTES = 1 << 28  # one step of one field
MAX_EXPANSION = 10_000  # declared or decoded bytes for each byte on disk ...
FREE_EXPANSION_BYTES = 1 << 30  # ... once they pass this size
MAX_STAT_DIMS = 16_384  # wider fields get no statistics
MAX_FINDINGS = 100  # places listed for one kind of finding
MAX_PARSED_EXPANSION = 500  # for a file that is parsed in memory: unpacked or rebuilt bytes for each byte ...
FREE_PARSED_BYTES = 1 << 28  # ... once they pass this size
MAX_METADATA_VALUES = 10_000  # in one entry that lies beside the steps
MAX_REHEARSAL_SECONDS = 10  # of scanning again, to try out the flags that an error offers
MAX_ACTION_WORDS = 1000  # different ones in a file whose actions are words
MAX_METADATA_BYTES = 1 << 20  # a JSON, YAML or text file that describes a recording
MAX_RECORD_BYTES = 1 << 31  # one episode of RLDS, which protobuf limits too
MAX_SHARDS = 100_000  # of one RLDS dataset
MAX_EDITS_BYTES = 16_000_000  # the file of --edits
MAX_CHUNK_BYTES = 1 << 30  # one chunk of a bag, or one compressed message, once it is unpacked
