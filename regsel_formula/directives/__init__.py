"""The directives: each takes its options, makes a call or two, and leaves tables. The runner applies them."""
