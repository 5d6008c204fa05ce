"""The back ends, each in a folder of its own. docs/architecture.md lists the files of one."""
