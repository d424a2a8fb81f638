"""What the Pusher does with a judged model, and what it leaves for later rounds."""
