// Stands for a library that only has to load.
