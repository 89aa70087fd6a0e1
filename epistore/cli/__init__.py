"""The command line: parse, call one job, print. Jobs are imported late, so that --help is quick."""
