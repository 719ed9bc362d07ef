"""What is live or interactive: watching a run, prompts, keys and progress bars."""
