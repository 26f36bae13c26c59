"""The stated limits. Each is checked by counting, before the memory is spent."""

MOST_CHARACTERS = 200_000
MOST_BRACKETS = 100
MOST_POWER = 20
MOST_VARIABLES = 8
MOST_COLUMNS = 20_000
# One factor that is in no other term does not count towards the columns.
MOST_LEVELS = 5_000_000
