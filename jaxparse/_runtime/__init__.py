"""Running a model: devices, memory, batch shapes and compiled programs."""
