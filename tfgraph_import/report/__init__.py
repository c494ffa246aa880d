"""What people read: summaries, tables and pictures."""
