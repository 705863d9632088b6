"""What a fleet keeps for each key: its offset from its peers, and its episodes."""
