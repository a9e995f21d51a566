"""Finding what is Gaussian and enters linearly in a PyMC model, to integrate it out."""
