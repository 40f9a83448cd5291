"""What a call looks like, by its callable's signature and by a plugin."""
