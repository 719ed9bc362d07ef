"""All that workspaces need from git, done with git itself. Every function blocks."""
