"""The benchmark of verdicts: honest and dishonest changes to third-party projects."""
