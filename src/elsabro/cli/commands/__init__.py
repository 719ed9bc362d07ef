"""The commands. `cli/command_table.py` says where each is defined."""
