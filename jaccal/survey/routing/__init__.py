"""Learn a questionnaire's routing from the blanks that it left."""
