"""Functions that render runs, questions and other results as lines of text."""
