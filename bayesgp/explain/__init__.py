"""What each input does to y, and how much it matters."""
