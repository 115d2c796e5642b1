"""The calls that the main thread of programs/own/calls.c makes."""

CALLS = {
    **dict.fromkeys(["leaf", "many", "variadic", "extended", "wide", "vector"], 100_000),
    **{"fibonacci": 21_891, "even": 50_001, "odd": 50_001, "jumper": 15, "lander": 3, "yield": 5},
    **dict.fromkeys(["next_puts", "split", "can_see"], 1),
}
PATTERNS = ",".join([*CALLS, "sleeper"])
