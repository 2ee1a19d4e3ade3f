"""The paper's loop: surface detection, energies and the solver."""
