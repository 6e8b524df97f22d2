"""Recurrent cells. Each is one step of arithmetic; `base.RecurrentLayer` does the rest."""
