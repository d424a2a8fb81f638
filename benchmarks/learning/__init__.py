"""What the off-policy correction, long-term returns and intent are worth."""
