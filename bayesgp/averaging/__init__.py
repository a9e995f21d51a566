"""`auto`: an average over model structures."""
