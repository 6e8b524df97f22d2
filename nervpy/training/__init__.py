"""The trainer, and the commands that look at a recipe before it runs."""
