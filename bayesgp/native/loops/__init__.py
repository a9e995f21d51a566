"""The Numba code, which `build` compiles. It is imported when first needed."""
