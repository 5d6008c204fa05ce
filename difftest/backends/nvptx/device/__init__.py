"""Running a program's PTX on an NVIDIA GPU, on the data that the interpreter is given."""
