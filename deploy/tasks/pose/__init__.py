"""The joints of people, or of other things."""
