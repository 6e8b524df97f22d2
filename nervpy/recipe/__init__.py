"""Recipes: TOML with variables, arithmetic and a short language for wiring layers."""
