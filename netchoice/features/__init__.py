"""What a chooser sees at a time: one definition for each feature."""
